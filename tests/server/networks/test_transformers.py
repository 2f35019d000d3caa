"""`hf:` models and `names`, on tiny checkpoints. tests/upstream has the real ones."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import ml_dtypes
import numpy as np
import onnxruntime
import pytest
from PIL import Image

from closeup_runtime.contract.base_error import CloseupError
from closeup_server.graphs import int8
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
    assert set(hub.requests) - {("main", "config.json")} <= {
        (COMMIT, name) for name in ("config.json", "preprocessor_config.json", "model.safetensors")
    }
    assert f'write "hf:org/net@{COMMIT}"' in caplog.text
    assert plan_of(tmp_path, model="hf:https://huggingface.co/org/net/").labels == LABELS
    hub.requests.clear()
    assert plan_of(tmp_path, model=f"hf:org/net@{COMMIT}").labels == LABELS
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    assert plan_of(tmp_path, model="hf:org/net").labels == LABELS
    assert not hub.requests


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
