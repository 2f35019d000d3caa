"""A tiny OWL-ViT checkpoint with random weights, and its answers in plain NumPy."""

import json
import math
import string

import numpy as np
from safetensors.numpy import load_file, save_file

from support.reference import overlap
from support.transformers import MEAN, STD, softmax

WIDTH, TEXT_WIDTH, HEADS, LAYERS, PATCH, SIDE, TOKENS = 24, 16, 2, 2, 8, 32, 20
GRID = SIDE // PATCH
_LETTERS = [x + end for x in string.ascii_lowercase for end in ("", "</w>")]
_WORDS = {"of": ["of</w>"], "car": ["car</w>"]}
_MERGES = "#version: 0.2\no f</w>\nc a\nca r</w>\n"
_PIECES = ["!", *_LETTERS, "of</w>", "ca", "car</w>", "<|startoftext|>", "<|endoftext|>"]
_VISION, _TEXT = "owlvit.vision_model", "owlvit.text_model"


def _shapes():
    shapes = {
        f"{_VISION}.embeddings.class_embedding": (WIDTH,),
        f"{_VISION}.embeddings.patch_embedding.weight": (WIDTH, 3, PATCH, PATCH),
        f"{_VISION}.embeddings.position_embedding.weight": (GRID**2 + 1, WIDTH),
        f"{_TEXT}.embeddings.token_embedding.weight": (len(_PIECES), TEXT_WIDTH),
        f"{_TEXT}.embeddings.position_embedding.weight": (TOKENS, TEXT_WIDTH),
        "owlvit.text_projection.weight": (TEXT_WIDTH, TEXT_WIDTH),
    }
    modules = {
        **{f"{_VISION}.{x}_layernorm": (WIDTH,) for x in ("pre", "post")},
        f"{_TEXT}.final_layer_norm": (TEXT_WIDTH,),
        "layer_norm": (WIDTH,),
        **{f"box_head.dense{n}": (x, WIDTH) for n, x in enumerate([WIDTH, WIDTH, 4])},
        "class_head.dense0": (TEXT_WIDTH, WIDTH),
        **{f"class_head.logit_{x}": (1, WIDTH) for x in ("shift", "scale")},
    }
    for model, width in ((_VISION, WIDTH), (_TEXT, TEXT_WIDTH)):
        for layer in (f"{model}.encoder.layers.{number}" for number in range(LAYERS)):
            modules |= {f"{layer}.layer_norm{n}": (width,) for n in (1, 2)}
            modules |= {f"{layer}.self_attn.{x}_proj": (width, width) for x in (*"qkv", "out")}
            modules |= {f"{layer}.mlp.fc1": (40, width), f"{layer}.mlp.fc2": (width, 40)}
    for name, shape in modules.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    return shapes


def save(folder, without="nothing", **config):
    """With the files that Google's checkpoints have, and `without` that module."""
    folder.mkdir(parents=True, exist_ok=True)
    random, weights = np.random.default_rng(0), {}
    for name, shape in _shapes().items():
        values = random.normal(size=shape) / math.sqrt(math.prod(shape[1:] or (WIDTH,)))
        weights[name] = (values + (len(shape) == 1 and name.endswith("weight"))).astype("f")
    # So that most patches find nothing, and neighbours' boxes overlap.
    weights["class_head.logit_shift.bias"] -= 2
    weights["box_head.dense2.bias"] += [0, 0, 1, 1]
    kept = {name: each for name, each in weights.items() if not name.startswith(without)}
    save_file(kept, folder / "model.safetensors")

    towers = {
        f"{name}_config": {"hidden_size": width, "num_attention_heads": HEADS}
        for name, width in (("vision", WIDTH), ("text", TEXT_WIDTH))
    }
    files = {
        "config": {"model_type": "owlvit", **towers, **config},
        "preprocessor_config": {"size": [SIDE, SIDE], "image_mean": MEAN, "image_std": STD},
        "tokenizer_config": {"pad_token": "!"},
        "vocab": {piece: number for number, piece in enumerate(_PIECES)},
    }
    for name, content in files.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    (folder / "merges.txt").write_text(_MERGES)
    return folder


def _sigmoid(x):
    return 1 / (1 + np.exp(-x))


class Reference:
    """One RGB picture of the network's own size at a time, in doubles."""

    def __init__(self, folder):
        weights = load_file(folder / "model.safetensors")
        self.weights = {name: each.astype(float) for name, each in weights.items()}

    def rows(self, rgb, sentences):
        """For each patch: its box's centre and size as fractions, and each sentence's logit."""
        tokens = self._tokens(rgb)
        features = self._norm("layer_norm", tokens[1:] * tokens[0])
        x = features
        for name in ("dense0", "dense1"):
            x = self._linear(f"box_head.{name}", x)
            x = x / 2 * (1 + np.vectorize(math.erf)(x / math.sqrt(2)))
        steps = range(1, GRID + 1)
        cells = np.array([(right, down, 1, 1) for down in steps for right in steps]) / GRID
        prior = np.log(cells + 1e-4) - np.log(1 - cells + 1e-4)
        boxes = _sigmoid(self._linear("box_head.dense2", x) + prior)

        seen, texts = self._linear("class_head.dense0", features), map(self._text, sentences)
        cosines = [seen @ x / np.linalg.norm(seen, axis=1) / np.linalg.norm(x) for x in texts]
        shift, scale = (self._linear(f"class_head.logit_{x}", features) for x in ("shift", "scale"))
        scale = np.where(scale > 0, scale + 1, np.exp(scale))
        return np.hstack([boxes, (np.transpose(cosines) + shift) * scale])

    def objects(self, rgb, name, min_score):
        """The boxes and scores of one name by itself, best first, after NMS."""
        kept = []
        for x, y, w, h, logit in sorted(self.rows(rgb, [f"a photo of a {name}"]), key=_worse):
            box = np.array([x - w / 2, y - h / 2, x + w / 2, y + h / 2]) * SIDE
            if _sigmoid(logit) >= min_score and all(overlap(box, b) <= 0.45 for b, _ in kept):
                kept.append((box, _sigmoid(logit)))
        return [(box.clip(0, SIDE), score) for box, score in kept]

    def _text(self, sentence):
        words = (_WORDS.get(x, [*x[:-1], f"{x[-1]}</w>"]) for x in sentence.split())
        pieces = ["<|startoftext|>", *(x for word in words for x in word), "<|endoftext|>"]
        x = self.weights[f"{_TEXT}.embeddings.token_embedding.weight"]
        x = x[list(map(_PIECES.index, pieces))]
        x = x + self.weights[f"{_TEXT}.embeddings.position_embedding.weight"][: len(x)]
        last = self._norm(f"{_TEXT}.final_layer_norm", self._layers(_TEXT, x)[-1])
        return self._linear("owlvit.text_projection", last)

    def _tokens(self, rgb):
        pixels, starts = (np.asarray(rgb) / 255 - MEAN) / STD, range(0, SIDE, PATCH)
        patches = [pixels[y : y + PATCH, x : x + PATCH] for y in starts for x in starts]
        patches = np.array([each.transpose(2, 0, 1).ravel() for each in patches])
        embeddings = f"{_VISION}.embeddings"
        x = self._linear(f"{embeddings}.patch_embedding", patches)
        x = np.vstack([self.weights[f"{embeddings}.class_embedding"], x])
        x += self.weights[f"{embeddings}.position_embedding.weight"]
        x = self._layers(_VISION, self._norm(f"{_VISION}.pre_layernorm", x))
        return self._norm(f"{_VISION}.post_layernorm", x)

    def _layers(self, model, x):
        """A word sees only the words before it."""
        sees = np.tri(len(x)) if model == _TEXT else 1
        for layer in (f"{model}.encoder.layers.{number}" for number in range(LAYERS)):
            normal = self._norm(f"{layer}.layer_norm1", x)
            qkv = (self._linear(f"{layer}.self_attn.{each}_proj", normal) for each in "qkv")
            heads = [
                softmax(np.where(sees, q @ k.T / math.sqrt(q.shape[1]), -np.inf)) @ v
                for q, k, v in zip(*(np.hsplit(each, HEADS) for each in qkv), strict=True)
            ]
            x = x + self._linear(f"{layer}.self_attn.out_proj", np.hstack(heads))
            hidden = self._linear(f"{layer}.mlp.fc1", self._norm(f"{layer}.layer_norm2", x))
            x = x + self._linear(f"{layer}.mlp.fc2", hidden * _sigmoid(1.702 * hidden))
        return x

    def _norm(self, name, x):
        x = (x - x.mean(axis=-1, keepdims=True)) / np.sqrt(x.var(axis=-1, keepdims=True) + 1e-5)
        return x * self.weights[f"{name}.weight"] + self.weights[f"{name}.bias"]

    def _linear(self, name, x):
        weight = self.weights[f"{name}.weight"]
        return x @ weight.reshape(len(weight), -1).T + self.weights.get(f"{name}.bias", 0)


def _worse(row):
    return -row[4]
