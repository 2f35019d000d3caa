"""The flags, the output and the exit status of `closeup init`."""

import tomllib

from closeup_cli.main import run


def test_it_writes_once_and_says_what_is_open(tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    caplog.set_level("INFO")
    (tmp_path / "a.jpg").touch()
    command = ["init", "yolox-nano", "resnet18", "siglip-base", "--photos=a.jpg", "--out=a/b.toml"]
    assert run(command) == 0
    assert caplog.messages == [
        "--photos is unused, since only a detector in a file needs it.",
        "Wrote a/b.toml. The files leave 1 settings open: look for FILL IN. "
        "Then run `closeup check PHOTOS --config a/b.toml`.",
    ]
    written = tomllib.loads((tmp_path / "a/b.toml").read_text())
    assert list(written["classifiers"]) == ["resnet18", "siglip_base"]
    assert run(command) == 1
    assert "a/b.toml exists already" in caplog.text
