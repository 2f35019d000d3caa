"""A model's tokenizer, from the files that come with its checkpoint."""

import json
from pathlib import Path
from typing import Any, NamedTuple

from tokenizers import Tokenizer

from closeup_server.errors import BuildError
from closeup_server.files.text import read_text

_START, _END = "<|startoftext|>", "<|endoftext|>"
# An English contraction, a word, one digit, or a run of other signs.
_PIECES = r"'(?:s|t|re|ve|m|ll|d)|\p{L}+|\p{N}|[^\s\p{L}\p{N}]+"


class Vocabulary(NamedTuple):
    """The files of a tokenizer, and its padding token."""

    tokenizer: Path
    padding: str
    # With this file, `tokenizer` is no tokenizer.json, but the vocab.json of CLIP's tokenizer.
    merges: Path | None = None

    def load(self) -> Any:
        """The tokenizer, set to neither pad nor cut a text."""
        try:
            settings = json.loads(read_text(self.tokenizer))
            if self.merges:
                settings = clip_settings(settings, read_text(self.merges))
            settings |= {"padding": None, "truncation": None}
            tokenizer = Tokenizer.from_str(json.dumps(settings))
            # Version 1 added this step. transformers, often installed alongside, needs version 0.
            return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
        except Exception as error:  # It raises nothing narrower.
            raise BuildError(f"Can't read {self.tokenizer}: {error}") from error


def clip_settings(vocabulary: dict[str, int], merges: str) -> dict[str, Any]:
    """What the tokenizer.json of CLIP's tokenizer would hold, for a text in lower case."""
    steps = [
        {"type": "Split", "pattern": {"Regex": _PIECES}, "behavior": "Removed", "invert": True},
        {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True},
    ]
    return {
        "version": "1.0",
        "added_tokens": [],
        "normalizer": {"type": "NFC"},
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": steps},
        "post_processor": {
            "type": "RobertaProcessing",
            "cls": [_START, vocabulary[_START]],
            "sep": [_END, vocabulary[_END]],
            "trim_offsets": False,
            "add_prefix_space": False,
        },
        "model": {
            "type": "BPE",
            "vocab": vocabulary,
            "merges": [x.split(" ") for x in merges.split("\n") if x and x[:9] != "#version:"],
            "end_of_word_suffix": "</w>",
        },
    }
