"""What all verbs share."""

import os
import signal
import subprocess
import sys

import pytest

from closeup_cli.main import VERBS, parse


def test_help_loads_nothing_heavy():
    program = "import sys, closeup_cli.main as c; c.parser_for(c.VERBS); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    heavy = {"numpy", "PIL", "grpc", "aiohttp", "tqdm", "tabulate", "closeup_server"}
    assert not heavy & set(loaded)


WAITING_VERB = """
import sys, closeup_cli.main as cli

def run(_arguments):
    try:
        print("running", file=sys.stderr, flush=True)
        sys.stdin.read()
    except KeyboardInterrupt:
        print("stopping", file=sys.stderr, flush=True)
        sys.stdin.read()
        print("a summary", flush=True)
        return 7

cli.run = run
cli.main()
"""


@pytest.mark.parametrize(("hangups", "status"), [("default", 7), ("ignore", 0)])
def test_a_closed_terminal_lets_a_verb_finish_its_files_and_nohup_is_respected(hangups, status):
    window, terminal = os.openpty()
    command = ["env", f"--{hangups}-signal=HUP", sys.executable, "-c", WAITING_VERB]
    pipes = {"stdin": subprocess.PIPE, "stdout": terminal, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, **pipes) as process:
        assert process.stderr.readline() == b"running\n"
        for descriptor in (window, terminal):
            os.close(descriptor)
        process.send_signal(signal.SIGHUP)
        if status:
            assert process.stderr.readline() == b"stopping\n"
            process.send_signal(signal.SIGHUP)
        assert (process.communicate()[1], process.returncode) == (b"", status)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("serve --gpus 0", "--gpus needs --device gpu"),
        ("build --out a --gpus 0", "--gpus needs --device gpu"),
        ("predict a --gpus 0", "--gpus needs --device gpu"),
        ("predict a --url b --device gpu", "--device doesn't change the server"),
        ("predict a --url b --config c", "--config doesn't change the server"),
        ("bench a --url grpc://h:1 --config c", "--config doesn't change the server"),
        ("bench a --model m", "--model names a cascade at --url"),
        ("predict a --resume", "--resume needs --out"),
    ],
)
def test_flags_that_don_t_go_together(line, message, capsys):
    with pytest.raises(SystemExit, match="2"):
        parse(line.split())
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("line", "package", "extra"),
    [
        *(
            (VERBS[x].examples[0], "pydantic", "server")
            for x in ("serve", "build", "check", "eval", "init")
        ),
        ("eval a --classifier", "pycocotools", "eval"),
        ("bench a", "matplotlib", "bench"),
        ("web", "uvicorn", "web"),
        ("index a --out b", "lancedb", "search"),
        ("watch a.toml", "prometheus_client", "watch"),
    ],
)
def test_a_missing_extra_is_named(line, package, extra):
    program = f"import sys; sys.modules[{package!r}] = None; import closeup.__main__"
    command = [sys.executable, "-c", program, *line.split()]
    ended = subprocess.run(command, capture_output=True, text=True)
    assert ended.returncode == 1
    assert ended.stderr.startswith(f"closeup: This needs the [{extra}] extra, and {package}")


@pytest.mark.parametrize("flag", ["--concurrency", "--fps", "--line", "--device", "--no-such-flag"])
def test_a_usage_error_shows_no_password(flag, capsys):
    with pytest.raises(SystemExit, match="2"):
        parse(["track", "a.mp4", flag, "rtsp://user:hunter2@127.0.0.1/stream?token=s3cret"])
    said = capsys.readouterr().err
    assert ("error" in said, "hunter2" in said, "s3cret" in said) == (True, False, False)
