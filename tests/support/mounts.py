"""Small file systems that only one command sees."""

import subprocess

import pytest


def with_tmpfs(folder, size):
    """The start of a command line that runs the rest with `folder` that small."""
    script = 'mount -t tmpfs -o size="$1" tmpfs "$2" && shift 2 && exec "$@"'
    prefix = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh", size, str(folder)]
    if subprocess.run([*prefix, "true"], capture_output=True).returncode:
        pytest.skip("needs user namespaces, to mount a small file system")
    return prefix
