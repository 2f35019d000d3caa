"""Installs NVIDIA's perf_analyzer: python -m closeup_cli.bench.install"""

from closeup.throughput import install_perf_analyzer

if __name__ == "__main__":
    print(f"Installed {install_perf_analyzer()}")
