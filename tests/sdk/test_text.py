"""Tables for a terminal."""

import pytest

from closeup._text import align


def test_columns_follow_the_width_on_the_screen():
    rows = [["label", "n"], ["柴犬", "1"], ["🐕", "22"], ["cafe\u0301", ""], ["e\u0301", "3"]]
    assert align(rows) == ["label  n", "柴犬   1", "🐕     22", "cafe\u0301", "e\u0301      3"]


@pytest.mark.parametrize(
    "cell", ["007", "1e3", "0.50", "1,000", "True", "[b]x[/b]", ":dog:", "  12"]
)
def test_a_cell_stays_as_it_is_written(cell):
    assert align([[cell, "a"], ["1", "b"]]) == [f"{cell}  a", f"{'1':{len(cell)}}  b"]


def test_a_cell_can_t_steer_the_terminal():
    assert align([["\x1b[2J\n", "a"], ["\x01", "b"]]) == [r"\x1b[2J\n  a", r"\x01       b"]
