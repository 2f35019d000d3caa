"""CLIP's tokenizer for a checkpoint that has only vocab.json and merges.txt, as Google's do."""

from typing import Any

_START, _END = "<|startoftext|>", "<|endoftext|>"
# An English contraction, a word, one digit, or a run of other signs.
_PIECES = r"'(?:s|t|re|ve|m|ll|d)|\p{L}+|\p{N}|[^\s\p{L}\p{N}]+"


def settings(vocabulary: dict[str, int], merges: str) -> dict[str, Any]:
    """What its tokenizer.json would hold, for a text in lower case."""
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
