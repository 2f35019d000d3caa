"""What Closeup makes of the machine that it runs on."""

import os

import pytest

from closeup_cli.main import run
from closeup_server.embedded import host
from closeup_server.machine.cores import usable_cores
from closeup_server.plan.sizing import size_for

V1 = "5:memory:/a\n4:cpu,cpuacct:/a/b\n0::/"


@pytest.mark.parametrize(
    ("membership", "files", "cores"),
    [
        ("0::/", {}, 16),
        ("0::/", {"cpu.max": "max 100000\n"}, 16),
        ("0::/", {"cpu.max": "250000 100000\n"}, 3),
        ("0::/", {"cpu.max": "10000 100000\n"}, 1),
        ("0::/", {"cpu.max": "6400000 100000\n"}, 16),
        ("0::/a/b", {"a/b/cpu.max": "800000 100000\n", "a/cpu.max": "400000 100000\n"}, 4),
        (V1, {"cpu/a/b/cpu.cfs_quota_us": "-1\n", "cpu/a/b/cpu.cfs_period_us": "100000\n"}, 16),
        (V1, {"cpu/cpu.cfs_quota_us": "100000\n", "cpu/cpu.cfs_period_us": "50000\n"}, 2),
    ],
)
def test_cgroup_quotas(tmp_path, monkeypatch, membership, files, cores):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(16)))
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {**files, "proc/self/cgroup": membership}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert usable_cores(tmp_path) == cores


def test_real_affinity():
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        assert usable_cores() == 1
    finally:
        os.sched_setaffinity(0, allowed)


@pytest.mark.parametrize("cores", [1, 2, 3, 5, 8, 12, 17, 64, 192])
def test_each_network_can_fill_the_cores_and_still_batches(cores):
    sizing = size_for("cpu", cores)
    for stage in (sizing.detector, sizing.classifier):
        assert cores <= stage.instances * stage.threads < cores + stage.threads
        assert stage.max_batch_size > 1
    assert sizing.requests_in_flight + sizing.calls_in_flight <= 24
    assert sizing.doors * sizing.calls_in_flight >= min(2 * sizing.classifier.instances, cores)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("platform.system", "Darwin", "not Darwin on x86_64. Run the server in Docker"),
        ("platform.machine", "aarch64", "not Linux on aarch64"),
        ("platform.libc_ver", ("glibc", "2.31"), "needs glibc 2.35"),
        ("platform.libc_ver", ("", ""), "needs glibc 2.35"),
        ("closeup_server.embedded.host.python_version", "3.13", "3.11 or 3.12, not 3.13"),
    ],
)
def test_an_unsupported_platform(monkeypatch, caplog, name, value, message):
    monkeypatch.setattr(name, lambda: value)
    assert run(["serve"]) == 1
    assert message in caplog.text


def test_a_missing_libpython(monkeypatch, caplog, tmp_path):
    monkeypatch.setattr("sysconfig.get_config_var", lambda _: str(tmp_path))
    monkeypatch.setattr("sys.base_prefix", str(tmp_path))
    monkeypatch.setattr("ctypes.util.find_library", lambda _: None)
    assert run(["serve"]) == 1
    assert f"sudo apt install libpython{host.python_version()}" in caplog.text
