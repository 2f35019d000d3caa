"""A classifier without training, as its users write it with transformers and PyTorch."""

import io
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
import transformers
from PIL import Image

Classify = Callable[[list[bytes]], list[str]]


class _Peer:
    def __init__(self, repository: str) -> None:
        self.model: Any = transformers.AutoModel.from_pretrained(repository).eval()
        self._processor = transformers.AutoImageProcessor.from_pretrained(repository)

    def features(self, files: list[bytes]) -> Any:
        images = [Image.open(io.BytesIO(each)).convert("RGB") for each in files]
        encoder = getattr(self.model, "vision_model", self.model)
        with torch.inference_mode():
            output = encoder(**self._processor(images=images, return_tensors="pt"))
        return torch.nn.functional.normalize(output.pooler_output)

    def nearest(self, labels: list[str], vectors: Any) -> Classify:
        vectors = torch.nn.functional.normalize(vectors)
        return lambda files: [labels[x] for x in (self.features(files) @ vectors.T).argmax(dim=1)]


def from_examples(examples: dict[str, list[bytes]]) -> Classify:
    peer = _Peer("facebook/dinov2-small")
    means = [peer.features(files).mean(dim=0) for files in examples.values()]
    return peer.nearest(list(examples), torch.stack(means))


def from_names(names: list[str]) -> Classify:
    peer = _Peer(repository := "google/siglip-base-patch16-224")
    tokenizer = transformers.AutoTokenizer.from_pretrained(repository)
    sentences = [f"a photo of a {name}." for name in names]
    tokens = tokenizer(sentences, padding="max_length", return_tensors="pt")
    with torch.inference_mode():
        return peer.nearest(names, peer.model.text_model(tokens.input_ids).pooler_output)


def spread(classify: Classify, workers: int, threads: int, batch: int) -> Classify:
    """Workers are threads, since PyTorch and Pillow release the GIL."""

    def run(files: list[bytes]) -> list[str]:
        batches = [files[start : start + batch] for start in range(0, len(files), batch)]
        with ThreadPoolExecutor(workers, "", torch.set_num_threads, (threads,)) as pool:
            return [label for labels in pool.map(classify, batches) for label in labels]

    return run
