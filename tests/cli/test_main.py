"""What all verbs share."""

import subprocess
import sys


def test_help_loads_nothing_heavy():
    program = "import sys, closeup_cli.main as c; c.arguments._parser(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"numpy", "PIL", "grpc", "aiohttp", "tqdm", "closeup_server"} & set(loaded)
