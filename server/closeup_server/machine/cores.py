"""How many cores this process may really use."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path


def usable_cores(root: Path = Path("/")) -> int:
    """The affinity mask, limited by cgroup quotas, which os.cpu_count() ignores."""
    return min([len(os.sched_getaffinity(0)), *map(math.ceil, _quotas(root))])


def _quotas(root: Path) -> Iterator[float]:
    """The quota of this process's cgroup and of each one above it, in cores."""
    mounts = root / "sys/fs/cgroup"
    try:
        memberships = (root / "proc/self/cgroup").read_text().splitlines()
    except OSError:
        return
    for membership in memberships:
        _, controllers, group = membership.split(":", 2)
        if not controllers:
            mount, files = mounts, ["cpu.max"]
        elif "cpu" in controllers.split(","):
            mount, files = mounts / "cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        # A container sees its own group at the mount itself, whatever the path says.
        path = Path(group.lstrip("/"))
        for level in (path, *path.parents):
            # No limit reads "max" in cgroup v2 and -1 in v1.
            with suppress(OSError, ValueError):
                text = " ".join((mount / level / name).read_text() for name in files)
                quota, period = map(int, text.split())
                if quota > 0:
                    yield quota / period
