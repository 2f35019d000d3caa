"""Tiny Transformers checkpoints with random weights, and their answers in plain NumPy."""

import json
import math

import numpy as np
from safetensors.numpy import load_file, save_file

# With this patch the layers do most of the work, as in a real one.
WIDTH, HEADS, LAYERS, PATCH, SIDE, TOKENS = 16, 2, 2, 4, 16, 12
LABELS = ["ant", "bee, or wasp", "crâne"]
MEAN, STD = [0.4, 0.5, 0.6], [0.2, 0.3, 0.25]
WORDS = ["<pad>", "</s>", "<unk>", "a", "photo", "of", ".", "red", "green", "blue", "car"]

_VIT = ["attention.attention." + x for x in ("query", "key", "value")] + ["attention.output.dense"]
_SIGLIP = [f"self_attn.{x}_proj" for x in ("q", "k", "v", "out")]
# A layer's modules: two norms, attention's four, and the two of its MLP.
_MODULES = {
    "vit": ["layernorm_before", "layernorm_after", *_VIT, "intermediate.dense", "output.dense"],
    "dinov2": ["norm1", "norm2", *_VIT, "mlp.fc1", "mlp.fc2"],
    "siglip": ["layer_norm1", "layer_norm2", *_SIGLIP, "mlp.fc1", "mlp.fc2"],
}
_LAYERS = {"vit": "vit.encoder.layer", "dinov2": "dinov2.encoder.layer"}


def _shapes(family, has_classifier):
    shapes = {}

    def module(name, *weight):
        shapes.update({f"{name}.weight": weight, f"{name}.bias": weight[:1]})

    def layers(prefix):
        sizes = [(WIDTH,)] * 2 + [(WIDTH, WIDTH)] * 4 + [(24, WIDTH), (WIDTH, 24)]
        for number in range(LAYERS):
            for name, size in zip(_MODULES[family], sizes, strict=True):
                module(f"{prefix}.{number}.{name}", *size)
            for scale in (1, 2) if family == "dinov2" else ():
                shapes[f"{prefix}.{number}.layer_scale{scale}.lambda1"] = (WIDTH,)

    patches = (SIDE // PATCH) ** 2
    if has_classifier:
        module("classifier", len(LABELS), WIDTH * (2 if family == "dinov2" else 1))
    if family != "siglip":
        layers(_LAYERS[family])
        module(f"{family}.embeddings.patch_embeddings.projection", WIDTH, 3, PATCH, PATCH)
        module(f"{family}.layernorm", WIDTH)
        shapes[f"{family}.embeddings.cls_token"] = (1, 1, WIDTH)
        shapes[f"{family}.embeddings.position_embeddings"] = (1, patches + 1, WIDTH)
        return shapes
    layers("vision_model.encoder.layers")
    module("vision_model.embeddings.patch_embedding", WIDTH, 3, PATCH, PATCH)
    for name in ("post_layernorm", "head.layernorm"):
        module(f"vision_model.{name}", WIDTH)
    for name in ("attention.out_proj", "mlp.fc1", "mlp.fc2"):
        module(f"vision_model.head.{name}", WIDTH, WIDTH)
    shapes["vision_model.embeddings.position_embedding.weight"] = (patches, WIDTH)
    shapes["vision_model.head.probe"] = (1, 1, WIDTH)
    shapes["vision_model.head.attention.in_proj_weight"] = (3 * WIDTH, WIDTH)
    shapes["vision_model.head.attention.in_proj_bias"] = (3 * WIDTH,)
    if not has_classifier:
        layers("text_model.encoder.layers")
        module("text_model.final_layer_norm", WIDTH)
        module("text_model.head", WIDTH, WIDTH)
        shapes["text_model.embeddings.token_embedding.weight"] = (len(WORDS), WIDTH)
        shapes["text_model.embeddings.position_embedding.weight"] = (TOKENS, WIDTH)
        shapes["logit_scale"] = shapes["logit_bias"] = (1,)
    return shapes


def save(folder, family, has_classifier=True, dtype=np.float32, **config):
    """As `save_pretrained` would. A SigLIP without a classifier has its text side."""
    folder.mkdir(parents=True, exist_ok=True)
    random, weights = np.random.default_rng(0), {}
    for name, shape in _shapes(family, has_classifier).items():
        values = random.normal(size=shape) / math.sqrt(
            math.prod(shape[1:]) if len(shape) == 4 else shape[-1]
        )
        is_gain = len(shape) == 1 and not name.endswith("bias")
        weights[name] = (values + is_gain).astype(dtype)
    save_file(weights, folder / "model.safetensors")

    tower = {"hidden_size": WIDTH, "num_attention_heads": HEADS, "num_hidden_layers": LAYERS}
    towers = {"vision_config": tower, "text_config": tower} if family == "siglip" else tower
    labels = {"id2label": dict(enumerate(LABELS))} if has_classifier else {}
    size = {"height": SIDE, "width": SIDE}
    files = {
        "config": {"model_type": family, **towers, **labels, **config},
        "preprocessor_config": {"size": size, "image_mean": MEAN, "image_std": STD, "resample": 2},
        "tokenizer_config": {"pad_token": "</s>"},
        "tokenizer": _tokenizer(),
    }
    for name, content in files.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    return folder


def _tokenizer():
    text = {"Sequence": {"id": "A", "type_id": 0}}
    end = {"SpecialToken": {"id": "</s>", "type_id": 0}}
    vocabulary = {word: number for number, word in enumerate(WORDS)}
    return {
        "version": "1.0",
        "added_tokens": [],
        "pre_tokenizer": {"type": "Whitespace"},
        "post_processor": {
            "type": "TemplateProcessing",
            "single": [text, end],
            "pair": [text, {"Sequence": {"id": "B", "type_id": 0}}, end],
            "special_tokens": {"</s>": {"id": "</s>", "ids": [1], "tokens": ["</s>"]}},
        },
        "model": {"type": "WordLevel", "vocab": vocabulary, "unk_token": "<unk>"},
    }


def softmax(x):
    powers = np.exp(x - x.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)


class Reference:
    """One RGB picture of the network's own size at a time, in doubles."""

    def __init__(self, folder, family):
        weights = load_file(folder / "model.safetensors")
        self.weights, self.family = {x: y.astype(float) for x, y in weights.items()}, family

    def logits(self, rgb):
        tokens = self._tokens(rgb)
        pooled = {
            "vit": tokens[0],
            "dinov2": np.append(tokens[0], tokens[1:].mean(axis=0)),
            "siglip": tokens.mean(axis=0),
        }
        return self._linear("classifier", pooled[self.family])

    def features(self, rgb):
        tokens, head = self._tokens(rgb), "vision_model.head"
        if self.family != "siglip":
            return tokens[0]
        weight, bias = (self.weights[f"{head}.attention.in_proj_{x}"] for x in ("weight", "bias"))
        query = (self.weights[f"{head}.probe"][0] @ weight.T + bias)[:, :WIDTH]
        _, key, value = np.hsplit(tokens @ weight.T + bias, 3)
        x = self._linear(f"{head}.attention.out_proj", self._attend(query, key, value))
        hidden = self._gelu(self._linear(f"{head}.mlp.fc1", self._norm(f"{head}.layernorm", x)))
        return (x + self._linear(f"{head}.mlp.fc2", hidden))[0]

    def logit_of(self, sentence, rgb):
        """The sentence's words are set apart by spaces."""
        ids = [WORDS.index(word) for word in sentence.split()]
        x = self.weights["text_model.embeddings.token_embedding.weight"][(ids + [1] * 99)[:TOKENS]]
        x = x + self.weights["text_model.embeddings.position_embedding.weight"]
        last = self._layers("text_model.encoder.layers", x)[-1]
        text = self._linear("text_model.head", self._norm("text_model.final_layer_norm", last))
        image = self.features(rgb)
        cosine = text @ image / np.linalg.norm(text) / np.linalg.norm(image)
        return (cosine * np.exp(self.weights["logit_scale"]) + self.weights["logit_bias"])[0]

    def _tokens(self, rgb):
        pixels, starts = (np.asarray(rgb) / 255 - MEAN) / STD, range(0, SIDE, PATCH)
        patches = [pixels[y : y + PATCH, x : x + PATCH] for y in starts for x in starts]
        patches = np.array([each.transpose(2, 0, 1).ravel() for each in patches])
        if self.family == "siglip":
            x = self._linear("vision_model.embeddings.patch_embedding", patches)
            x += self.weights["vision_model.embeddings.position_embedding.weight"]
            x = self._layers("vision_model.encoder.layers", x)
            return self._norm("vision_model.post_layernorm", x)
        embeddings = f"{self.family}.embeddings"
        x = self._linear(f"{embeddings}.patch_embeddings.projection", patches)
        x = np.vstack([self.weights[f"{embeddings}.cls_token"][0], x])
        x += self.weights[f"{embeddings}.position_embeddings"][0]
        return self._norm(f"{self.family}.layernorm", self._layers(_LAYERS[self.family], x))

    def _layers(self, prefix, x):
        for layer in (f"{prefix}.{number}" for number in range(LAYERS)):
            first, second, *qkv, out, up, down = (f"{layer}.{x}" for x in _MODULES[self.family])
            scales = [self.weights.get(f"{layer}.layer_scale{n}.lambda1", 1) for n in (1, 2)]
            mixed = self._attend(*(self._linear(name, self._norm(first, x)) for name in qkv))
            x = x + scales[0] * self._linear(out, mixed)
            hidden = self._gelu(self._linear(up, self._norm(second, x)))
            x = x + scales[1] * self._linear(down, hidden)
        return x

    def _attend(self, *qkv):
        heads = zip(*(np.hsplit(each, HEADS) for each in qkv), strict=True)
        return np.hstack([softmax(q @ k.T / math.sqrt(WIDTH / HEADS)) @ v for q, k, v in heads])

    def _gelu(self, x):
        if self.family == "siglip":
            return x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))
        return x / 2 * (1 + np.vectorize(math.erf)(x / math.sqrt(2)))

    def _norm(self, name, x):
        spread = np.sqrt(x.var(axis=-1, keepdims=True) + (1e-12 if self.family == "vit" else 1e-6))
        x = (x - x.mean(axis=-1, keepdims=True)) / spread
        return x * self.weights[f"{name}.weight"] + self.weights[f"{name}.bias"]

    def _linear(self, name, x):
        weight = self.weights[f"{name}.weight"]
        return x @ weight.reshape(len(weight), -1).T + self.weights[f"{name}.bias"]
