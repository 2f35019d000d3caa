"""A detector with `names`, on a tiny checkpoint. tests/upstream has the real one."""

import json
import shutil
from dataclasses import replace

import numpy as np
import onnx
import pytest
from PIL import Image

from closeup import LocalServer
from closeup.accuracy.check.plain_detector import PlainDetector
from closeup_runtime.contract.base_error import CloseupError
from closeup_runtime.engines.onnx_runtime import OnnxRuntimeSession
from closeup_server import local
from closeup_server.build import served_graphs
from closeup_server.config.changes import Changes
from closeup_server.graphs import int8
from closeup_server.networks import coco
from closeup_server.networks.vocabulary import clip_settings
from closeup_server.plan.execution import Execution
from support import cascades, cuda_kernels, native_rules, owl_vit, photos, transformers
from support.coco_map import CocoSet
from support.detectors import served_objects
from support.owl_vit import SIDE, Reference
from support.transformers import MEAN, STD

PICTURES = np.random.default_rng(0).integers(0, 256, (3, SIDE, SIDE, 3), np.uint8)
BATCH = ((PICTURES / 255 - MEAN) / STD).transpose(0, 3, 1, 2).astype(np.float32)
NAMES = ["Red car", "cone", "bee"]


@pytest.fixture(scope="module")
def net(tmp_path_factory):
    return owl_vit.save(tmp_path_factory.mktemp("owl") / "net")


def config_file(net, names=NAMES, keys=""):
    listed = "" if names is None else f"names = {json.dumps(names)}"
    (file := net.with_name("closeup.toml")).write_text(
        f'[detector]\nmodel = "hf:{net.name}"\n{listed}\n{keys}'
    )
    return file


def plan_of(net, names=NAMES, keys=""):
    return cascades.plan_of(config_file(net, names, keys)).detector


def run(network, output="output"):
    session = OnnxRuntimeSession(network.model.SerializeToString(), 1)
    return session.run([output], {"TENSOR": BATCH})[0]


def assert_finds(found, reference, rgb, name):
    """Among `found`, this name has the objects that the reference finds for it alone."""
    own = [each for each in found if each.label == name]
    boxes, scores = zip(*reference.objects(rgb, name.lower(), 0.12), strict=True)
    np.testing.assert_allclose([each.box for each in own], boxes, atol=0.06)
    np.testing.assert_allclose([each.score for each in own], scores, atol=2e-4)


@pytest.mark.parametrize(
    ("names", "keys", "sentences"),
    [
        (NAMES, "", ["a photo of a red car", "a photo of a cone", "a photo of a bee"]),
        (["cone"], 'prompt = "{} of {}"', ["cone of cone"]),
        (["'dog'", "\u201cbee\xa0 car\u201d"], 'prompt = "{}"', ["dog", "bee car"]),
    ],
)
def test_the_graph_gives_the_reference_s_boxes_and_logits(net, names, keys, sentences):
    expected = [Reference(net).rows(each, sentences) for each in PICTURES]
    np.testing.assert_allclose(run(plan_of(net, names, keys).source.load()), expected, atol=1e-4)


def test_a_tokenizer_json_serves_in_place_of_the_two_older_files(net, tmp_path):
    own = shutil.copytree(net, tmp_path / "net")
    vocabulary, merges = own / "vocab.json", own / "merges.txt"
    settings = clip_settings(json.loads(vocabulary.read_text()), merges.read_text())
    vocabulary.unlink()
    with pytest.raises(CloseupError, match=r"has no vocab\.json\. Nor has it a tokenizer\.json"):
        plan_of(own)
    (own / "tokenizer.json").write_text(json.dumps(settings))
    assert plan_of(own).source.recipe == plan_of(net).source.recipe


@pytest.mark.parametrize("layout", cascades.LAYOUTS)
def test_a_served_name_finds_the_same_among_others_and_as_a_part(net, layout):
    part = '[parts.bits]\nmodel = "hf:net"\nnames = "cone"'
    reference, file = Reference(net), config_file(net, keys=part)
    with cascades.serve(cascades.build(file, layout=layout)) as served:
        for rgb in PICTURES:
            photo = photos.encode(Image.fromarray(rgb))
            alone = []
            for name in NAMES:
                alone += (found := served.predict(photo, classes=[name], classifiers=[]).objects)
                assert_finds(found, reference, rgb, name)
            # Asked for together, a box gets the name that fits it best.
            together = served.predict(photo, classifiers=[]).objects
            assert len({each.box for each in together}) == len(together) < len(alone)
            for each in together:
                assert each.score == max(x.score for x in alone if x.box == each.box)
            (whole,) = served.predict(photo, boxes=[[0, 0, SIDE, SIDE]]).objects
            assert_finds(whole.parts["bits"], reference, rgb, "cone")


def test_check_s_plain_loop_and_the_served_graph_keep_every_name_with_per_class(net):
    plan = plan_of(net, keys='nms = "per_class"\nclasses = ["cone", "bee"]')
    for rgb in PICTURES:
        for name in ("cone", "bee"):
            assert_finds(PlainDetector(plan).detect(rgb, (SIDE, SIDE)), Reference(net), rgb, name)
    plan = plan_of(net, ["bee"])
    assert_finds(served_objects(plan, PICTURES[0], PICTURES[0]), Reference(net), PICTURES[0], "bee")


@pytest.mark.parametrize("layout", cascades.LAYOUTS)
def test_a_gpu_build_stays_on_the_device(net, tmp_path, layout):
    file = config_file(net, keys='precision = "fp16"\ntiles = 32')
    file.write_text(f'layout = "{layout}"\n{file.read_text()}')
    local.build(file, local.Hardware("gpu"), tmp_path / "gpu", is_shared=False)
    if layout == "ensemble":
        native_rules.check(tmp_path / "gpu")
    (graph,) = (x for x in map(onnx.load, tmp_path.rglob("*.onnx")) if "Elu" in str(x.graph.node))
    on_the_host = {"NonMaxSuppression"} if layout == "ensemble" else set()
    assert cuda_kernels.host_steps(graph) == on_the_host


def test_fp16_and_int8_stay_near_fp32(net):
    plan = plan_of(net)
    exact, half = (
        run(
            served_graphs.detector(replace(plan, execution=x), False, 20, None, "fused")[0],
            "OUTPUT",
        )
        for x in (Execution(), Execution("fp16"))
    )
    np.testing.assert_array_equal(half[..., 5], exact[..., 5])
    assert 0 < abs(half - exact)[..., 4].max() < 0.005

    network = plan.source.load()
    quantised = int8.quantise_detector(network, BATCH[:, None])
    nodes = quantised.model.graph.node
    made = {x.output[0] for x in nodes if x.op_type == "DequantizeLinear"}
    # Each layer's six products, and none of the heads'.
    assert [x.op_type for x in nodes if made & set(x.input)] == ["MatMul"] * 6 * owl_vit.LAYERS
    assert abs(run(quantised) - run(network)).mean() < 0.03


def test_the_digest_follows_the_names_and_the_prompt(net):
    tables = [(NAMES, ""), (NAMES, ""), (NAMES[:2], ""), (NAMES, 'prompt = "{}"')]
    assert len({cascades.plan_of(config_file(net, *each)).digest() for each in tables}) == 3


@pytest.mark.parametrize(
    ("names", "keys", "message"),
    [
        (None, "", "hf:net needs the names of what to find"),
        (None, 'prompt = "{}"', "prompt needs names"),
        ([], "", "detector.names: .* at least 1"),
        (["cone", " \u200b"], "", "name 2 of 2 is empty"),
        (["''"], "", "name 1 of 1 is empty"),
        (["cone", "bee", "cone"], "", "'cone' repeats 'cone'"),
        (["red car", "Red  CAR"], "", "'Red  CAR' repeats 'red car'"),
        (["cone", '"cone"'], "", "repeats 'cone'"),
        (["a1b", "a 1 b"], "", "reads 'a1b' and 'a 1 b' alike"),
        (["cone", "a b c d e f g h i j k"], "", "'a b c .*' is too long.* 21 tokens of 20"),
        (list(map(str, range(2001))), "", "2001 names, and the most is 2000"),
        (NAMES, 'prompt = "a car"', "prompt needs {}"),
        (NAMES, 'labels = "coco"', "labels can't go with names"),
        (NAMES, "size = 36", "multiple of 8"),
        (NAMES, 'classes = ["car"]', "there is no class 'car'"),
    ],
)
def test_a_table_that_would_mislead_is_refused(net, names, keys, message):
    with pytest.raises(CloseupError, match=message):
        plan_of(net, names, keys)


def test_another_model_is_refused(tmp_path):
    for save, message in (
        (lambda x: owl_vit.save(x, without="box_head"), "has no box head"),
        (lambda x: owl_vit.save(x, model_type="owlv2"), "owlv2 model, .* builds only OWL-ViT"),
        (lambda x: transformers.save(x, "siglip"), "siglip model, .* builds only OWL-ViT"),
    ):
        with pytest.raises(CloseupError, match=message):
            plan_of(save(tmp_path / "net"))
    owl_vit.save(tmp_path / "net")
    (file := tmp_path / "closeup.toml").write_text(
        'detector.model = "none"\nclassifiers.kind.model = "hf:net"'
    )
    with pytest.raises(CloseupError, match="net is a detector"):
        cascades.plan_of(file)
    with pytest.raises(CloseupError, match="needs an OWL-ViT model, and yolox-nano is none"):
        local.local_plan(None, Changes(detector="yolox-nano", find=["cone"]))


def test_a_name_from_a_shell_in_another_encoding_is_refused(net):
    with pytest.raises(CloseupError, match=r"'caf.udce9' is not UTF-8"):
        local.local_plan(None, Changes(detector=f"hf:{net}", find=["caf\udce9"]))


def test_a_name_in_another_script_gets_a_warning(net, caplog):
    plan_of(net, ["crâne"])
    assert not caplog.text
    assert plan_of(net, ["cone", "猫"]).labels == ["cone", "猫"]
    assert "hardly knows '猫'" in caplog.text


def test_the_default_classifier_sees_only_the_names_that_imagenet_refines(net):
    def classifiers(*names):
        return local.local_plan(None, Changes(detector=f"hf:{net}", find=list(names))).classifiers

    assert not classifiers("cone")
    assert classifiers("cone", "Dog")["imagenet"].route.class_ids == [1]


@pytest.mark.usefixtures("_one_core")
def test_a_local_server_finds_in_tiles_and_allows_them_time(net):
    assert cascades.plan_of(config_file(net)).limits.request_seconds == 120
    own = config_file(net, keys="tiles = 32\n[limits]\nrequest_seconds = 9")
    assert cascades.plan_of(own).limits.request_seconds == 9
    with LocalServer(detector=f"hf:{net}", find=["cone"], tiles=SIDE).connect() as client:
        assert client._settings["timeout"] == 1800
        found = client.predict(photos.encode(Image.fromarray(PICTURES[0]))).objects
    assert_finds(found, Reference(net), PICTURES[0], "cone")


def test_a_wrong_name_is_refused_before_any_download(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.delenv("CLOSEUP_MODELS", raising=False)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(CloseupError, match="'Cone' repeats 'cone'"):
        local.local_plan(None, Changes(find=["cone", "Cone"]))
    with pytest.raises(CloseupError, match=r"(?s)OFFLINE is set.* as owlvit_base\.safetensors in"):
        local.local_plan(None, Changes(find=["cone"]))


def test_the_catalogue_s_files_serve_from_closeup_models(net, monkeypatch, tmp_path):
    for name in ("vocab.json", "merges.txt"):
        shutil.copy(net / name, tmp_path / f"owlvit_base_{name}")
    shutil.copy(net / "model.safetensors", tmp_path / "owlvit_base.safetensors")
    monkeypatch.setenv("CLOSEUP_MODELS", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    source = local.local_plan(None, Changes(find=["cone"])).detector.source
    assert (source.weights.parent, source.labels) == (tmp_path, ["cone"])


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_owlvit_base_on_the_coco_photos(data, tmp_path):
    (file := tmp_path / "closeup.toml").write_text(f"detector.names = {list(coco.LABELS)}")
    truth = CocoSet(data / "coco")
    with cascades.serve(cascades.build(file, cascades.TWO_CORES)) as served:
        results = served.client.predict_many(truth.photos.values(), min_score=0.01)
        found = [[(x.box, x.score, x.class_id) for x in each.objects] for each in results]
    assert truth.mean_average_precision(dict(zip(truth.photos, found, strict=True))) >= 34
