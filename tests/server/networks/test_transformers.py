"""`hf:` models and `names`, on tiny checkpoints. tests/upstream has the real ones."""

import hashlib
import json
import shutil
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import ml_dtypes
import numpy as np
import onnxruntime
import pytest
from PIL import Image

from closeup.accuracy.check.plain_classifier import PlainClassifier
from closeup_runtime.contract.base_error import CloseupError
from closeup_server.build import classifier_graph
from closeup_server.graphs import int8
from closeup_server.graphs.graph import Graph
from support import cascades, photos, transformers
from support.transformers import LABELS, MEAN, SIDE, STD, Reference, softmax

FAMILIES = ["vit", "dinov2", "siglip"]
PICTURES = np.random.default_rng(0).integers(0, 256, (3, SIDE, SIDE, 3), np.uint8)
BATCH = ((PICTURES / 255 - MEAN) / STD).transpose(0, 3, 1, 2).astype(np.float32)
COMMIT = "c" * 40


def config_file(folder, **tables):
    text = "".join(f"\n[classifiers.{name}]\n{keys}" for name, keys in tables.items())
    (folder / "closeup.toml").write_text(f'detector.model = "none"{text}')
    return folder / "closeup.toml"


def plan_of(folder, keys="", model="hf:net"):
    file = config_file(folder, own=f'model = "{model}"\n{keys}')
    return cascades.plan_of(file).classifiers["own"]


def run(network):
    session = onnxruntime.InferenceSession(
        network.model.SerializeToString(), providers=["CPUExecutionProvider"]
    )
    return session.run(None, {"TENSOR": BATCH})[0]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("transformers")


@pytest.fixture(scope="module")
def answers(folder):
    transformers.save(folder / "vit", "vit")
    transformers.save(folder / "siglip", "siglip", has_classifier=False)
    transformers.save(folder / "dinov2", "dinov2", has_classifier=False)
    for number, rgb in enumerate(PICTURES):
        (folder / f"examples/{number}").mkdir(parents=True)
        Image.fromarray(rgb).save(folder / f"examples/{number}/only.png")
    file = config_file(
        folder,
        fast='model = "hf:dinov2"\nexamples = "examples"\n'
        'precision = "int8"\ncalibration = "examples"\naccelerator = "openvino"',
        hub='model = "hf:vit"\ntop_k = 3',
        names='model = "hf:siglip"\nnames = ["Red car", "blue"]\ntop_k = 2',
    )
    with cascades.serve(cascades.build(file)) as served:
        results = [served.predict(photos.encode(Image.fromarray(each))) for each in PICTURES]
    return [each.objects[0].classifications for each in results]


def test_a_served_model_has_the_labels_and_the_preprocessing_of_its_files(folder, answers):
    for rgb, answer in zip(PICTURES, answers, strict=True):
        expected = softmax(Reference(folder / "vit", "vit").logits(rgb))
        scores = {each.label: each.score for each in answer["hub"]}
        assert scores == pytest.approx(dict(zip(LABELS, expected, strict=True)), abs=1e-3)


def test_served_names_are_scored_by_the_text_side(folder, answers):
    reference = Reference(folder / "siglip", "siglip")
    for rgb, answer in zip(PICTURES, answers, strict=True):
        logits = [reference.logit_of(f"a photo of a {x} .", rgb) for x in ("red car", "blue")]
        by_id = sorted(answer["names"], key=lambda each: each.class_id)
        assert [each.label for each in by_id] == ["Red car", "blue"]
        assert [each.score for each in by_id] == pytest.approx(softmax(np.array(logits)), abs=1e-3)


def test_examples_are_recognised_in_int8(answers):
    assert [each["fast"][0].label for each in answers] == ["0", "1", "2"]


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16])
def test_a_graph_gives_the_reference_s_logits_and_features(tmp_path, family, dtype):
    reference = Reference(transformers.save(tmp_path / "net", family, dtype=dtype), family)
    for keys, plain in (("", reference.logits), ('output = "features"', reference.features)):
        ours = run(plan_of(tmp_path, keys).source.load())
        np.testing.assert_allclose(ours, list(map(plain, PICTURES)), atol=1e-4)


def test_one_name_with_a_prompt_gets_the_model_s_own_logit(tmp_path):
    reference = Reference(transformers.save(tmp_path / "net", "siglip", False), "siglip")
    plan = plan_of(tmp_path, 'names = ["red"]\nprompt = "{} car"\noutput = "sigmoid"')
    expected = [[reference.logit_of("red car", each)] for each in PICTURES]
    np.testing.assert_allclose(run(plan.source.load()), expected, atol=1e-4)
    assert plan.activation == "Sigmoid"


@pytest.mark.parametrize(
    ("own", "person", "other", "keys", "is_refused"),
    [
        (-9, -15, -5, "", False),
        (-9, -15, 0, "", True),
        (-11, -3, -1, "", False),
        (-14, -3, -12, "", True),
        (-14, -3, -12, "not", False),
        (-9, -15, -5, "not", True),
    ],
)
def test_names_give_way_to_another_thing_but_not_to_a_person(
    tmp_path, own, person, other, keys, is_refused
):
    transformers.save(tmp_path / "net", "siglip", has_classifier=False)
    plan = plan_of(tmp_path, f'names = ["red", "{keys} blue"]')
    logits = np.full(plan.source.load().output_dims, -30.0)
    logits[[0, 1, 2, -1]] = own - 1, own, person, other
    graph = Graph((SIDE, SIDE))
    nothing = graph.op("Mul", graph.columns(graph.op("Flatten", graph.image), 0, 1), 0.0)
    scripted = graph.as_network(graph.op("Add", nothing, logits), logits.shape)
    plan = replace(plan, source=replace(plan.source, load=lambda: scripted))

    expected = np.zeros(2) if is_refused else softmax(np.array([0, 1]))
    served = run(classifier_graph.served(plan, scripted, folds_normalisation=False))[0]
    assert (served < 0).all() == is_refused
    for scores in (served.clip(0), PlainClassifier(plan).values(PICTURES[0])):
        assert scores == pytest.approx(expected, abs=1e-5)


def test_with_unknown_false_the_names_stand_alone(tmp_path):
    transformers.save(tmp_path / "net", "siglip", has_classifier=False)
    plan = plan_of(tmp_path, 'names = ["red\xa0", "blue"]\nunknown = false')
    scores = run(classifier_graph.served(plan, plan.source.load(), folds_normalisation=False))
    assert plan.labels == ["red", "blue"]
    assert scores.sum(axis=1) == pytest.approx(1, abs=1e-5)


def test_a_multi_label_model_gets_a_sigmoid(tmp_path):
    net = transformers.save(tmp_path / "net", "vit", problem_type="multi_label_classification")
    plan, logits = plan_of(tmp_path), np.array(list(map(Reference(net, "vit").logits, PICTURES)))
    np.testing.assert_allclose(run(plan.source.load()), 1 / (1 + np.exp(-logits)), atol=1e-4)
    assert (plan.activation, plan.top_k, plan.min_score) == (None, 3, 0.5)


def test_the_digest_follows_the_prompt_and_the_architecture(tmp_path):
    def digest(keys, **config):
        transformers.save(tmp_path / "net", "siglip", False, **config)
        keys = f'model = "hf:net"\nnames = ["red", "blue"]\n{keys}'
        return cascades.plan_of(config_file(tmp_path, own=keys)).digest()

    other_heads = digest("", vision_config={"num_attention_heads": 4})
    assert len({digest(""), digest(""), digest('prompt = "{} car"'), other_heads}) == 3


@pytest.mark.parametrize(
    ("config", "keys", "message"),
    [
        ({"model_type": "segformer", "num_attention_heads": [1]}, "", r"a segformer.*\[timm\]"),
        ({"auto_map": {"AutoModel": "own.Model"}}, "", "code of its own"),
        ({"use_swiglu_ffn": True}, "", "uses SwiGLU"),
        ({"hidden_size": 1536, "num_hidden_layers": 40}, "", "under 2 GB"),
        ({"num_attention_heads": 0}, "", "config.json: num_attention_heads"),
        ({"num_attention_heads": 3}, "", "3 heads"),
        ({"id2label": {}}, "", "doesn't name its 3 classes"),
        ({"has_classifier": False}, "", "no classes of its own. Give it examples;"),
        ({}, "size = 30", "multiple of 4"),
        ({}, 'names = ["a", "b"]', "needs a SigLIP model"),
    ],
)
def test_what_cannot_be_built_is_named(tmp_path, config, keys, message):
    transformers.save(tmp_path / "net", "vit", **config)
    with pytest.raises(CloseupError, match=message):
        plan_of(tmp_path, keys)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ('names = ["red"]', "two or more names"),
        ('names = ["red", " "]', "none of them empty"),
        ('names = ["red", "RED"]', "reads 'red' and 'RED' alike"),
        ('names = ["red", "a a a a a a a"]', "takes 13 tokens of 12"),
        ('names = ["red", "blue"]\nprompt = "a car"', "prompt needs {}"),
    ],
)
def test_names_that_would_mislead_are_refused(tmp_path, keys, message):
    transformers.save(tmp_path / "net", "siglip", has_classifier=False)
    with pytest.raises(CloseupError, match=message):
        plan_of(tmp_path, keys)


def test_a_name_outside_the_vocabulary_gets_a_warning(tmp_path, caplog):
    transformers.save(tmp_path / "net", "siglip", has_classifier=False)
    plan_of(tmp_path, 'names = ["red", "青"]')
    assert "can't read all of '青'" in caplog.text


def test_pickled_or_cut_weights_are_refused(tmp_path):
    weights = transformers.save(tmp_path / "net", "vit") / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-9])
    with pytest.raises(CloseupError, match="not a safetensors file"):
        plan_of(tmp_path)
    weights.rename(weights.with_name("pytorch_model.bin"))
    with pytest.raises(CloseupError, match=r"no model\.safetensors.*a pickle can run code"):
        plan_of(tmp_path)


@pytest.mark.parametrize("model", ["net", "google/vit-base-patch16-224"])
def test_a_forgotten_prefix_is_named(tmp_path, model):
    transformers.save(tmp_path / "net", "vit")
    with pytest.raises(CloseupError, match=f'write "hf:{model}"'):
        plan_of(tmp_path, model=model)


def test_json_saved_on_windows_reads_the_same(tmp_path):
    net = transformers.save(tmp_path / "net", "vit")
    for path in net.glob("*.json"):
        text = json.dumps(json.loads(path.read_text()), indent=1, ensure_ascii=False)
        path.write_text(text, "utf-8-sig", newline="\r\n")
    assert plan_of(tmp_path).labels == LABELS


def test_int8_quantises_only_a_transformer_s_products_with_weights(tmp_path):
    transformers.save(tmp_path / "net", "dinov2")
    network = plan_of(tmp_path).source.load()
    quantised = int8.quantise(network, BATCH[:, None])
    nodes = quantised.model.graph.node
    made = {x.output[0] for x in nodes if x.op_type == "DequantizeLinear"}
    assert {x.op_type for x in nodes if made & set(x.input)} == {"MatMul"}
    np.testing.assert_allclose(run(quantised), run(network), atol=0.1)


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        *_, revision, name = self.path.split("/")
        self.server.requests.append((revision, name))
        path = self.server.folder / name
        status, code = self.server.refusal or (
            (200, "") if path.exists() else (404, "EntryNotFound")
        )
        body = path.read_bytes() if status == 200 else b""
        self.send_response(status)
        headers = {
            "X-Error-Code": code,
            "X-Repo-Commit": COMMIT,
            "ETag": hashlib.sha256(body).hexdigest(),
        }
        for header in {**headers, "Content-Length": len(body)}.items():
            self.send_header(*header)
        self.end_headers()
        return body

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        server.folder = transformers.save(tmp_path / "hub", "vit")
        server.requests, server.refusal = [], None
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_a_hub_model_s_files_come_from_one_commit_and_then_from_the_cache(
    tmp_path, hub, caplog, monkeypatch
):
    caplog.set_level("INFO")
    assert plan_of(tmp_path, model="hf:org/net").labels == LABELS
    assert {revision for revision, name in hub.requests if name != "config.json"} == {COMMIT}
    assert f'write "hf:org/net@{COMMIT}"' in caplog.text
    assert plan_of(tmp_path, model="hf:https://huggingface.co/org/net/").labels == LABELS
    hub.requests.clear()
    assert plan_of(tmp_path, model=f"hf:org/net@{COMMIT}").labels == LABELS
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    assert plan_of(tmp_path, model="hf:org/net").labels == LABELS
    assert not hub.requests


@pytest.mark.parametrize(
    ("processor", "keeps_the_older_file", "side"),
    [
        ({"image_processor": {"size": {"height": 32, "width": 32}}}, True, 32),
        ({"image_processor": {"size": {"height": 32, "width": 32}}}, False, 32),
        ({"processor_class": "SiglipProcessor"}, True, SIDE),
        (None, True, SIDE),
    ],
)
def test_a_nested_image_processor_comes_first_online_and_offline(
    tmp_path, hub, monkeypatch, processor, keeps_the_older_file, side
):
    if processor:
        (hub.folder / "processor_config.json").write_text(json.dumps(processor))
    if not keeps_the_older_file:
        (hub.folder / "preprocessor_config.json").unlink()
    for model in ("hf:hub", "hf:org/net"):
        assert plan_of(tmp_path, model=model).source.size_hw == (side, side)
    # A cache that was copied from another machine doesn't know which files are missing.
    for folder in tmp_path.glob("cache/*/.no_exist"):
        shutil.rmtree(folder)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    assert plan_of(tmp_path, model="hf:org/net").source.size_hw == (side, side)


def test_spaces_around_a_hub_model_s_labels_are_dropped(tmp_path):
    transformers.save(tmp_path / "net", "vit", id2label={0: "a\xa0", 1: " b", 2: "c"})
    assert plan_of(tmp_path).labels == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("refusal", "message"),
    [
        ((403, "GatedRepo"), "org/net: it is gated. Ask for access at .*/org/net, .*HF_TOKEN"),
        ((404, "RepoNotFound"), "org/net: there is no such model"),
        ((404, "RevisionNotFound"), "org/net: it has no revision 'v2'"),
        ((403, ""), "org/net: the server answered 403"),
    ],
)
def test_the_hub_s_refusal_is_explained(tmp_path, hub, refusal, message):
    hub.refusal = refusal
    with pytest.raises(CloseupError, match=message):
        plan_of(tmp_path, model="hf:org/net@v2")


def test_another_architecture_is_refused_before_its_weights_are_downloaded(tmp_path, hub):
    transformers.save(hub.folder, "vit", model_type="swin")
    with pytest.raises(CloseupError, match="org/net is a swin model"):
        plan_of(tmp_path, model="hf:org/net")
    assert {name for _, name in hub.requests} == {"config.json"}
