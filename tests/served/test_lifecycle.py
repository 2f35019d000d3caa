"""The embedded server starts, says why when it can't, and leaves nothing behind."""

import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from closeup import Client, ServerError
from closeup_server.embedded import launch
from closeup_server.embedded.ports import Ports
from closeup_server.embedded.server import EmbeddedServer
from closeup_server.errors import StartError
from support import cascades, networks, photos

ANY_PORTS = ["--http-port=0", "--grpc-port=0", "--metrics-port=0"]


class Serving:
    """`closeup serve` as a process, and everything that it has made."""

    def __init__(self, process):
        self.process = process
        banner = "".join(process.stdout.readline() for _ in range(5))
        self.url = re.search(r"grpc://\S+", banner)[0]
        self.workspace = Path(re.search(r"log +(\S+)", banner)[1]).parent
        self.family = psutil.Process(process.pid).children(recursive=True)
        self.triton = next(each for each in self.family if each.name() == "tritonserver")
        maps = "".join(Path(f"/proc/{each.pid}/maps").read_text() for each in self.family)
        self.regions = set(map(Path, re.findall(r"/dev/shm/\S+", maps)))

    def leftovers(self):
        paths = [path for path in (self.workspace, *self.regions) if path.exists()]
        return paths + [each for each in self.family if is_alive(each)]


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


@contextmanager
def closeup_serve(config_file):
    command = [sys.executable, "-m", "closeup", "serve", "--config", config_file, *ANY_PORTS]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as process:
        try:
            yield Serving(process)
        finally:
            process.terminate()


@pytest.mark.parametrize(
    "stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda s: s.name
)
def test_nothing_outlives_the_command(paint_config, stop):
    with closeup_serve(paint_config) as serving, Client(serving.url) as client:
        assert len(client.predict(photos.crowd(3)[0]).objects) == 3
        assert len(serving.regions) >= 8
        serving.process.send_signal(stop)
        status = serving.process.wait()

    if stop == signal.SIGKILL:
        deadline = time.monotonic() + 30
        while serving.leftovers() and time.monotonic() < deadline:
            time.sleep(0.1)
    else:
        assert status == 0
    assert serving.leftovers() == []


def test_a_killed_triton_ends_the_command_with_a_message(paint_config):
    with closeup_serve(paint_config) as serving:
        serving.triton.kill()
        errors = serving.process.stderr.read()
        assert serving.process.wait() == 1
    assert "Triton stopped unexpectedly" in errors
    assert serving.leftovers() == []


def test_it_stays_on_loopback_with_telemetry_off(paint_config, monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    with closeup_serve(paint_config) as serving:
        sockets = [each for process in serving.family for each in process.net_connections()]
        addresses = {each.laddr.ip.removeprefix("::ffff:") for each in sockets}
        telemetry = {each.environ().get("ORT_DISABLE_TELEMETRY") for each in serving.family}
    assert sum(each.status == psutil.CONN_LISTEN for each in sockets) >= 3
    assert (addresses, telemetry) == ({"127.0.0.1"}, {"1"})


def test_every_stage_has_run_before_ready(paint_repository, monkeypatch):
    # Triton logs a warm-up only when verbose.
    plain = launch.command
    monkeypatch.setattr(launch, "command", lambda *args: [*plain(*args), "--log-verbose=1"])
    with cascades.serve(paint_repository) as served:
        log = served.server.log_path.read_text()
        for ensemble in ("cascade", "classify_green", "classify_red"):
            assert served.counts(ensemble)[0] >= 1
        assert served.counts("dispatch")[0] == 2
    warmed = set(re.findall(r"instance closeup_(\w+?)(?:_\d+)* is running warmup", log))
    per_classifier = {f"{role}_{x}" for role in ("crop", "classifier") for x in ("green", "red")}
    assert warmed == {"preprocess", "detector", *per_classifier}


def test_the_user_s_own_modules_are_not_imported(paint_repository, tmp_path, monkeypatch):
    (tmp_path / "model.py").write_text("raise SystemExit")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with cascades.serve(paint_repository) as served:
        assert len(served.predict(photos.crowd(2)[0]).objects) == 2


def test_a_busy_port(paint_repository):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        port = busy.getsockname()[1]
        with pytest.raises(StartError, match=f"Port {port} is in use.*--grpc-port"):
            EmbeddedServer(paint_repository, "closeup", Ports(grpc=port))


@pytest.mark.parametrize("name", Ports._fields)
def test_a_port_that_is_taken_while_the_models_load(paint_repository, name):
    server = EmbeddedServer(paint_repository, "closeup")
    with socket.create_server(("127.0.0.1", getattr(server.ports, name))):
        with pytest.raises(StartError, match=f"port is in use.*--{name}-port"), server:
            pass


@pytest.mark.parametrize(
    ("file", "old", "new", "cause"),
    [
        ("closeup_classifier_red/1/model.onnx", None, "junk", "Protobuf parsing failed"),
        ("closeup/1/model.py", "import sys", "import missing", r"missing'\n.*\[server\]"),
        # The native backends' rules.
        ("closeup_detector/config.pbtxt", "[300, 4]", "[-1, 4]", r"BOXES is .*-1, -1, 4.*300, 4"),
        ("closeup_crop_red/1/dali.py", "@autoserialize\n", "", "one autoserialize function"),
        ("closeup_crop_red/1/settings.json", "48", "47", r"TENSOR is .*48.*47"),
    ],
    ids=["weights", "package", "onnx dims", "no pipeline", "dali dims"],
)
def test_a_model_that_fails_to_load(paint_repository, tmp_path, file, old, new, cause):
    repository = shutil.copytree(paint_repository, tmp_path / "broken")
    path = repository / file
    path.write_text(path.read_text().replace(old, new) if old else new)
    before = set(psutil.Process().children(recursive=True))

    with pytest.raises(StartError, match=cause) as caught, EmbeddedServer(repository, "closeup"):
        pass

    message, _remedy, log = str(caught.value).splitlines()
    assert message.startswith(f"The model {Path(file).parts[0]} failed to load: ")
    assert "loading: closeup" in Path(log.removeprefix("Triton's log is in ")).read_text()
    assert set(psutil.Process().children(recursive=True)) <= before


def test_odd_paths_and_labels_are_served_as_they_are(tmp_path, monkeypatch):
    folder = tmp_path / "José's $(models) ; 1"
    folder.mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(folder))
    label = 'a "b", \\ {c} é'
    config_file = cascades.write_config(folder)
    config_file.write_text(config_file.read_text().replace('["red"', f"['{label}'"))

    with cascades.serve(cascades.build(config_file)) as served:
        result = served.predict(photos.painted((64, 64), red=(0, 0, 9, 9)), classes=label)
    assert [each.label for each in result.objects] == [label]


def test_our_own_fault_is_internal_and_shows_nothing_of_the_server(tmp_path):
    config_file = cascades.write_config(tmp_path)
    # NaN for a crop that is pure blue, which normalises to 2.
    body = """
        pooled = GlobalAveragePool(images)  means = Flatten(pooled)  room = Sub(limit, means)
        roots = Sqrt(room)  output = Gather <axis = 1> (roots, blue)
    """
    networks.save(tmp_path / "red.onnx", [1, 3, 8, 8], body, limit=1.99, blue=[2] * 256)
    with cascades.serve(cascades.build(config_file)) as served:
        with pytest.raises(ServerError) as caught:
            served.predict(photos.painted((64, 64), blue=(0, 0, 32, 32)))
        assert "returned NaN" in served.server.log_path.read_text()
        assert len(served.predict(photos.painted((64, 64), red=(0, 0, 32, 32))).objects) == 1
    assert str(caught.value) == "internal: a stage failed; see the server's log"
