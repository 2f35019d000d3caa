"""The container's entry point.

Usage: python3 -m closeup_runtime.supervisor tritonserver --model-repository=DIR [FLAG...]
"""

import sys

from closeup_runtime.supervisor import health
from closeup_runtime.supervisor.loop import Supervisor
from closeup_runtime.supervisor.target import SupervisorError, Target


def say(line: str) -> None:
    print(f"closeup: {line}", flush=True)


if __name__ == "__main__":
    if not sys.argv[1:]:
        sys.exit(__doc__)
    try:
        Supervisor(Target.of(sys.argv[1:]), health.run_folder(), say).run()
    except SupervisorError as error:
        sys.exit(f"closeup: {error}")
