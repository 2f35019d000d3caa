"""`tune_cascade`: its choices, the file that it writes, and a run on real servers."""

import json
import re
import tomllib
from contextlib import nullcontext
from functools import partial
from types import SimpleNamespace

import pytest
from PIL import Image

from closeup import Classification, CloseupError, DetectedObject
from closeup.accuracy.truth.boxes import BoxFiles
from closeup.tuning import agreement, metrics, saving, search, trials, tune_cascade, whole_cascades
from closeup.tuning.config_file import ConfigFile
from closeup.tuning.report import FP32, Setting, Trial, TunedNetwork
from closeup_server.plan import execution
from support import cascades, networks, photos

INT8, BF16 = Setting("int8"), Setting("bf16", "openvino")
NETWORKS = ["detector", "classifiers.red"]
CONFIG = """\
# Our cascade.
[detector]
model = "detector.onnx"  # From the paint shop.
labels = {labels}

# The colour of each tile.
[classifiers.red]
model = "red.onnx"
labels = "levels.txt"
mean = 0.5
std = 0.25
accelerator = "openvino"  # Somebody's guess.
"""


def project(folder, count=45, tiles=3):
    cascades.write_config(folder)
    networks.convolution_classifier(folder / "red.onnx")
    (folder / "closeup.toml").write_text(CONFIG.format(labels=json.dumps(networks.PAINT_LABELS)))
    (folder / "photos").mkdir()
    for number in range(count):
        image = photos.upright(photos.crowd(tiles)[0]).copy()
        image[-1, -1, 1] = number
        Image.fromarray(image).save(folder / f"photos/{number}.png")
    return partial(tune_cascade, folder / "photos", config=folder / "closeup.toml")


@pytest.mark.usefixtures("_one_core")
def test_a_run_refuses_what_changes_the_answers(tmp_path, capsys, monkeypatch):
    # The others take the same way, and a server each.
    monkeypatch.setattr(search, "_SETTINGS", (Setting("fp32", "openvino"), INT8))
    tune = project(tmp_path)
    # One huge channel sets INT8's step, and the others vanish in it.
    networks.convolution_classifier(tmp_path / "red.onnx", outlier=1e4)
    (tmp_path / "photos/cut.jpg").write_bytes(photos.cut_short())
    (out := tmp_path / "closeup.toml").chmod(0o640)
    progress = []
    report = tune(out, on_progress=progress.append)

    assert (report.ok, report.config, capsys.readouterr().out) == (True, out, "")
    assert [each.task for each in progress if each.has_ended] == ["", *NETWORKS]
    assert report.settings["classifiers.red"] != INT8
    table = str(report)
    assert re.search(r"classifiers\.red +OpenVINO FP32 +[\d.]+x +100\.0%", table)
    assert re.search(r"classifiers\.red +INT8 +[\d.]+x +[\d.]+% +agreement +loses too much", table)
    assert re.search(r"detector +INT8 .*can't run", table)
    assert "detector, INT8: detector.model can't be quantised" in table
    assert table.count("chosen") == 3
    assert re.search(r"each layout: ensemble [\d.]+.*, fused [\d.]+", table)
    assert "must keep 97% of its agreement" in table
    assert out.stat().st_mode & 0o777 == 0o640
    assert "precision" not in out.read_text()
    assert out.read_text().count("#") == CONFIG.count("#")
    assert cascades.plan_of(out).classifiers["red"].labels[3] == "level 3"
    assert Image.open(tmp_path / "closeup.tune.png").height > 500


def test_too_few_photos(tmp_path):
    with pytest.raises(CloseupError, match="has 7 different photos, and tuning needs 45"):
        project(tmp_path, count=7)(tmp_path / "tuned.toml")


def test_too_few_objects(paint, tmp_path, monkeypatch):
    monkeypatch.setattr(trials, "serving", lambda _plan: nullcontext(paint))
    with pytest.raises(CloseupError, match=r"has 15 objects in the 15 photos .* 30\. .* about 91"):
        project(tmp_path, tiles=1)(tmp_path / "tuned.toml")
    assert not (tmp_path / "tuned.toml").exists()


def test_more_photos_than_it_would_read_are_not_asked_for():
    metric = metrics.Metric("mAP", None, None, lambda photo, _: photo < 5)
    lack = metric.lack_of_objects("detector", dict.fromkeys(range(60)), 180)
    assert re.search(r"5 labelled objects .* at most 200 photos, so choose", lack)


def compared(folder, monkeypatch, rates, tuned, own=FP32, head=""):
    """The last comparison, given each precision's photos a second in the two layouts."""
    (source := folder / "closeup.toml").write_text(head + CONFIG.format(labels='"coco"'))
    file, plain = ConfigFile(source, source, folder), {"classifiers.red": FP32}

    def plan(settings, layout="fused" if head else "ensemble"):
        return SimpleNamespace(precision=settings["classifiers.red"].precision, layout=layout)

    def side(plan):
        return plan.precision, cascades.LAYOUTS.index(plan.layout)

    def throughputs(sides, _photos):
        assert len(set(sides)) == len(sides)
        return [rates[precision][layout] for precision, layout in sides]

    monkeypatch.setattr(trials, "serving", lambda plan: nullcontext(side(plan)))
    monkeypatch.setattr(trials, "throughputs", throughputs)
    monkeypatch.setattr(file, "plan", plan)
    table, fp32 = "classifiers.red", plan(plain)
    network = TunedNetwork(table, "agreement", 0.97, [], Trial(tuned))
    report = whole_cascades.compare(
        file, fp32.layout, side(fp32), [], [network], {table: Trial(own)}
    )
    tables = tomllib.loads(file.text(report.settings, report.layout))
    return tables["classifiers"]["red"].get("precision"), tables.get("layout"), report.conclusion


@pytest.mark.parametrize(
    ("head", "rates", "written"),
    [
        ("", (5, 6), "fused"),
        ("", (6, 5), None),
        ("", (6, 6.1), None),
        ('layout = "fused"\n', (6, 5), "ensemble"),
    ],
)
def test_the_faster_layout_is_written(tmp_path, monkeypatch, head, rates, written):
    _, layout, said = compared(tmp_path, monkeypatch, {"fp32": rates}, FP32, head=head)
    assert layout == written
    assert f"{written or 'ensemble'} 6.0 (chosen)" in said
    assert "No setting" in said


@pytest.mark.parametrize(
    ("own", "rates", "written"),
    [
        (FP32, {"fp32": (6, 5), "int8": (9, 10)}, ("int8", "fused")),
        (FP32, {"fp32": (6, 5), "int8": (5.9, 4)}, (None, None)),
        (FP32, {"fp32": (6, 9), "int8": (5, 8)}, (None, "fused")),
        (BF16, {"fp32": (6, 5), "bf16": (9, 8), "int8": (8, 7)}, ("bf16", None)),
        (INT8, {"fp32": (6, 5), "int8": (5.95, 5)}, (None, None)),
    ],
    ids=["faster", "slower", "only the layout", "slower than the file's", "the file's is slower"],
)
def test_no_slower_cascade_is_written(tmp_path, monkeypatch, own, rates, written):
    assert compared(tmp_path, monkeypatch, rates, INT8, own)[:2] == written


def test_a_network_keeps_its_own_setting_unless_another_is_faster_or_more_exact():
    tried = [Trial(BF16, speed=1.5, kept=0.99), Trial(INT8, speed=1.52, kept=0.98)]
    assert search.choose(tried, 0.98, own=INT8).setting == INT8
    assert search.choose(tried, 0.99, own=INT8).setting == BF16
    assert search.choose([Trial(INT8, speed=0.9)], 0.98, own=INT8).setting == FP32


def test_a_detector_that_is_not_tuned_keeps_its_padding(tmp_path):
    project(tmp_path, count=0)
    file = ConfigFile(tmp_path / "closeup.toml", tmp_path / "closeup.toml", tmp_path / "photos")
    assert tomllib.loads(file.text({"classifiers.red": INT8}))["detector"]["padding"] == "full"
    assert "padding" not in file.text({"classifiers.red": FP32})


@pytest.fixture
def in_place(tmp_path):
    """The config, and a function that saves BF16 into it as the end of a run does."""
    project(tmp_path, count=0)
    source = tmp_path / "closeup.toml"
    file, chosen = ConfigFile(source, source, tmp_path), dict.fromkeys(NETWORKS, BF16)
    return source, partial(saving.save, file, chosen, "fused")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_edits_during_the_run_line_ends_and_the_encoding_are_kept(in_place, encoding):
    source, save = in_place
    text = (
        source.read_text()
        .replace('"openvino"', '"cpu"')
        .replace("labels = [", "min_score = 0.5\nlabels = [")
    )
    edited = ("# Pasted in.\n" + text.replace("\n", "\r\n")).encode(encoding)
    source.write_bytes(edited)
    assert save() == source

    assert source.read_bytes()[:4] == edited[:4]
    written = source.read_bytes().decode(encoding)
    assert re.findall(r".*[^\r]\n", written) == ["# Pasted in.\n"]
    tables = tomllib.loads(written)
    assert (tables["layout"], tables["detector"]["min_score"]) == ("fused", 0.5)
    assert tables["detector"]["precision"] == "bf16"
    assert tables["classifiers"]["red"] == tomllib.loads(text)["classifiers"]["red"]


def test_a_half_edited_file_is_left_and_the_result_goes_beside_it(in_place):
    source, save = in_place
    source.write_text("[detector")
    assert tomllib.loads(save().read_text())["detector"]["precision"] == "bf16"
    assert source.read_text() == "[detector"


def test_boxes_cannot_judge_a_cascade_without_a_detector(tmp_path):
    tune = project(tmp_path)
    classifier = CONFIG[CONFIG.index("[classifiers") :]
    (tmp_path / "closeup.toml").write_text(f'detector.model = "none"\n{classifier}')
    with pytest.raises(CloseupError, match="--yolo needs a detector"):
        tune(tmp_path / "tuned.toml", yolo=tmp_path)


def test_another_file_is_not_overwritten(tmp_path):
    with pytest.raises(CloseupError, match="exists already"):
        project(tmp_path, count=0)(tmp_path / "levels.txt")


@pytest.mark.parametrize("arguments", [{"tolerance": 100}, {"coco": "a", "classifier": ""}])
def test_arguments_that_make_no_sense(arguments):
    with pytest.raises(ValueError, match=r"percentage|either"):
        tune_cascade("photos", "tuned.toml", **arguments)


def test_the_fastest_that_keeps_enough_is_chosen_unless_its_gain_may_be_noise():
    choose = partial(search.choose, least_kept=0.98)
    fast = Trial(BF16, speed=1.5, kept=0.99)
    assert choose([fast, Trial(INT8, speed=3, kept=0.97)]) == fast
    assert choose([fast, Trial(INT8, speed=1.52, kept=1)]) == fast
    assert choose([fast, Trial(INT8, speed=3, kept=0.98)]).setting == INT8
    assert choose([Trial(BF16, speed=1.03)]).setting == FP32


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_the_file_keeps_its_comments_and_its_paths_in_another_folder(tmp_path, newline):
    project(tmp_path, count=2)
    source, out = tmp_path / "closeup.toml", tmp_path / 'far "away"/tuned.toml'
    source.write_text(source.read_text(), encoding="utf-8-sig", newline=newline)
    out.parent.mkdir()
    file = ConfigFile(source, out, tmp_path / "photos")
    out.write_text(file.text({"detector": BF16, "classifiers.red": INT8}), newline="")

    text = out.read_text()
    assert 'model = "../detector.onnx"  # From the paint shop.' in text
    assert "\n# The colour of each tile.\n[classifiers.red]" in text
    assert "# Somebody's guess." in text
    assert "accelerator" not in tomllib.loads(text)["classifiers"]["red"]
    plan = cascades.plan_of(out)
    assert plan.detector.execution.precision == "bf16"
    assert plan.classifiers["red"].execution.calibration.folder == tmp_path / "photos"


@pytest.mark.parametrize(
    "text",
    [
        'classifiers.red = {model = "red.onnx", labels = "levels.txt"}\n',
        '[classifiers]\nred.model = "red.onnx"\nred.labels = "levels.txt"\n',
    ],
)
def test_tables_in_toml_s_other_spellings(tmp_path, text):
    project(tmp_path, count=0)
    (source := tmp_path / "closeup.toml").write_text(text)
    file = ConfigFile(source, source, tmp_path / "photos")
    tables = tomllib.loads(file.text({"detector": FP32, "classifiers.red": BF16}))
    assert tables["classifiers"]["red"]["precision"] == "bf16"
    assert tables["detector"] == {"padding": "full"}


def found(score, box=(0, 0, 10, 10), **scores):
    ranked = [Classification(label=x, class_id=ord(x), score=y) for x, y in scores.items()]
    return DetectedObject(
        box=box, label="cat", class_id=0, score=score, classifications={"kind": ranked}
    )


@pytest.mark.parametrize(
    ("other", "kept"),
    [
        ([found(0.9)], 1),
        ([found(0.29)], 1 - 0.11 / 0.4),
        ([], 0),
        ([found(0.4), found(0.8, box=(50, 50, 60, 60))], 0.5),
    ],
)
def test_a_lost_or_added_object_costs_the_score_that_it_differs_by(other, kept):
    plan = SimpleNamespace(min_score=0.3, class_min_scores={})
    assert agreement.kept(agreement.of_objects(plan, [found(0.4)], other)) == pytest.approx(kept)


@pytest.mark.parametrize(("runner_up", "kept"), [(0.49, 0.98), (0.05, 0.1)])
def test_a_near_tie_that_turns_costs_little(runner_up, kept):
    plan = SimpleNamespace(head="classes", top_k=1, min_score=0)
    plain, other = found(1, a=0.5, b=runner_up), found(1, b=0.6, a=0.3)
    assert agreement.kept([agreement.of_answers("kind", plan, plain, other)]) == pytest.approx(kept)


def test_labels_measure_true_accuracy(paint, paint_config, tmp_path):
    def by_table(boxes=None, classifier=None):
        files, tables = BoxFiles.of(None, boxes, None), ["detector", "classifiers.red"]
        return metrics.for_cascade(tables, plan, tmp_path / "photos", files, classifier, None)

    project(tmp_path, count=3, tiles=1)
    plan, client = cascades.plan_of(paint_config), paint.client
    paths, half = execution.photos_in(tmp_path / "photos").paths, photos.TILE / 1280
    (tile,) = client.predict(paths[0]).objects
    for path in paths:
        path.with_suffix(".txt").write_text(f"{tile.class_id} {half} {half} {2 * half} {2 * half}")
    boxes, unlabelled = by_table(boxes=tmp_path / "photos").values()
    right = {path: boxes.ask(client, path) for path in paths}
    blank = client.predict(photos.painted((640, 640)))

    (answer,) = client.classify([paths[0]], classifier="red", top_k=1)[0]
    (folder := tmp_path / "photos" / answer.label).mkdir()
    crops = [each.rename(folder / each.name) for each in paths]
    # Crops can't measure the detector.
    (classes,) = by_table(classifier="red").values()
    is_right = {crop: classes.ask(client, crop) for crop in crops}

    assert (boxes.least_kept, unlabelled.least_kept) == (0.985, 0.97)
    assert [boxes.objects_in(x, blank) for x in (paths[0], tmp_path)] == [1, 0]
    assert [classes.objects_in(x, blank) for x in (crops[0], tmp_path)] == [1, 0]
    assert (boxes.name, classes.name, unlabelled.name) == ("mAP", "accuracy", "agreement")
    assert boxes.kept(right, right | {paths[0]: blank}) == pytest.approx(2 / 3, abs=0.01)
    assert classes.kept(is_right, is_right | {crops[0]: False}) == pytest.approx(2 / 3)
