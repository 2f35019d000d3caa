"""Long lists of numbers as JSON. NumPy writes the digits of a whole batch at once."""

from dataclasses import dataclass

import numpy as np

from closeup_runtime.tensors import Array

# FP32's numbers lie between 1e-45 and 4e38.
_EXPONENTS = range(-46, 40)
_TO_SEVEN_DIGITS = np.array([float(f"1e{6 - each}") for each in _EXPONENTS])
# Each number is a sign and these three pieces, as in "-" "1.23" "4567" "e-02" and a comma.
_HEADS = np.array([f"{each / 100:.2f}" for each in range(1000)], "S4").view("u4")
_TAILS = np.array([f"{each:04}" for each in range(10_000)], "S4").view("u4")
_POWERS = np.array([f"e{each:+03}" for each in _EXPONENTS], "S4").view("u4")
_NUMBER = np.dtype([("sign", "u1"), ("head", "u4"), ("tail", "u4"), ("power", "u4"), ("end", "u1")])


@dataclass(frozen=True, slots=True)
class Json:
    """A value that is JSON text already."""

    text: str


def lists(rows: Array) -> list[Json]:
    """Each row of finite values as a list, with the seven digits that FP32 has."""
    return [x for at in range(0, len(rows), 32) for x in _lists(rows[at : at + 32])]


def _lists(rows: Array) -> list[Json]:
    """For as many rows as stay in the CPU's cache."""
    values = np.asarray(rows, np.float32)
    sizes = np.abs(values, dtype=np.float64)
    places = (np.log10(sizes + (sizes == 0)) - _EXPONENTS[0]).astype(np.intp)
    digits = np.rint(sizes * _TO_SEVEN_DIGITS[places]).astype(np.intp)
    # 9.9999999 has become 10.000000.
    carries = digits == 10**7
    digits[carries] = 10**6
    heads = digits // 10_000

    text = np.empty(values.shape, _NUMBER)
    text["sign"] = (values < 0) * np.uint8(ord("-") - ord(" ")) + np.uint8(ord(" "))
    text["head"], text["tail"] = _HEADS[heads], _TAILS[digits - 10_000 * heads]
    text["power"], text["end"] = _POWERS[places + carries], ord(",")
    return [Json(f"[{row.tobytes()[:-1].decode()}]") for row in text]
