"""--find, --examples, --names, --detector and --tiles."""

from pathlib import Path

import pytest

from closeup_cli import server_flags
from closeup_cli.main import parse
from closeup_server import config, local
from closeup_server.errors import ConfigError


@pytest.fixture
def changes_of(monkeypatch):
    """What the flags ask of the server that they start."""
    monkeypatch.setattr(local, "embedded_server", lambda *arguments: arguments[-1])
    return lambda *words: server_flags.server(parse(["predict", "a.jpg", *words])).start()


@pytest.fixture
def refusal_of(changes_of, capsys):
    def refusal(*words):
        with pytest.raises(SystemExit, match="2"):
            changes_of(*words)
        return capsys.readouterr().err

    return refusal


@pytest.mark.parametrize(
    "flag", ["--find=a", "--examples=a", "--names=a,b", "--detector=none", "--tiles=416"]
)
def test_none_of_them_changes_a_running_server(refusal_of, flag):
    said = refusal_of(flag, "--url=grpc://localhost:8001")
    assert f"{flag.partition('=')[0]} doesn't change the server" in said


def test_a_file_keeps_its_own_detector(refusal_of):
    assert "set detector.model" in refusal_of("--detector=none", "--config=closeup.toml")


def test_names_are_read_as_people_type_them(changes_of, refusal_of):
    assert changes_of("--names", " red car, white car ,").names == ["red car", "white car"]
    assert changes_of("--names=a,b", "--names=c").names == ["a", "b", "c"]
    assert "two or more names" in refusal_of("--names", "red car")


def test_find_takes_one_name_or_many_and_keeps_an_empty_one_for_the_error(changes_of):
    assert changes_of("--find", "cone").find == ["cone"]
    found = changes_of("--find", ' red car , "bee, or wasp",6" nail', "--find", "a\nb\n").find
    assert found == ["red car", "bee, or wasp", '6" nail', "a", "b"]
    for text in ("", "cone,,bee"):
        with pytest.raises(ConfigError, match=r"name \d of \d is empty"):
            local.local_plan(None, changes_of("--find", text))


def test_find_replaces_a_file_s_names_and_keeps_its_other_keys(changes_of):
    own = {"model": "hf:net", "names": ["bee"], "min_score": 0.2}
    changed = changes_of("--find=cone").applied_to(config.Config(detector=own))
    assert changed.detector == config.DetectorConfig(**own | {"names": ["cone"]})
    assert changes_of("--find=cone").applied_to(config.DEFAULT).detector.model == "owlvit-base"


@pytest.mark.parametrize("flag", ["--examples", "--detector"])
def test_an_unset_variable_is_not_the_working_folder(refusal_of, flag):
    assert f"{flag}: it is empty" in refusal_of(flag, "")


def test_tiles_go_on_top_of_a_file_and_change_nothing_else(changes_of):
    tables = {"detector": {"size": 320, "mean": 0.5}, "limits": {"objects": 5}}
    changed = changes_of("--tiles=416").applied_to(config.Config.model_validate(tables))
    tables["detector"]["tiles"] = 416
    assert changed == config.Config.model_validate(tables)
    assert changed.detector.model_fields_set == {"size", "mean", "tiles"}
    with pytest.raises(ConfigError, match=r"detector\.tiles invalid: .* 32"):
        changes_of("--tiles=4").applied_to(config.DEFAULT)


def test_the_default_classifier_is_not_loaded_for_classifiers_none(changes_of):
    changes = changes_of("--classifiers=none")
    assert local.local_plan(None, changes).classifiers == {}


def test_the_new_classifiers_see_the_chosen_classes(changes_of):
    tables = changes_of("--examples=birds", "--names=a,b", "--classes=bird").classifiers
    assert tables == {
        "examples": {"examples": str(Path.cwd() / "birds"), "classes": ["bird"]},
        "names": {"names": ["a", "b"], "classes": ["bird"]},
    }
