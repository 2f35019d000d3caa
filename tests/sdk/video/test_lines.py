import pytest

from closeup._tracking.lines import Line, LineMonitor

ACROSS = (0, 100, 200, 100)


def crossings(centres, line=ACROSS):
    """Of a box of 40 pixels, a second apart."""
    watch = LineMonitor(0, Line.of(line))
    found = [watch.see(n, (x - 20, y - 20, x + 20, y + 20)) for n, (x, y) in enumerate(centres)]
    return [(each.direction, each.time) for each in [*found, watch.end()] if each]


@pytest.mark.parametrize(
    ("line", "start", "end", "direction"),
    [
        (ACROSS, (50, 70), (50, 190), "in"),
        (ACROSS, (50, 130), (50, 10), "out"),
        ((200, 100, 0, 100), (50, 70), (50, 190), "out"),
        # Someone who walks down the picture has its left side on their right.
        ((100, 0, 100, 200), (130, 50), (10, 50), "in"),
    ],
)
def test_in_is_to_the_right_and_the_time_lies_between_the_frames(line, start, end, direction):
    assert crossings([start, end], line) == [(direction, 0.25)]


@pytest.mark.parametrize(
    ("heights", "directions"),
    [
        ([60, 95, 105, 94, 106, 100, 96, 104, 140], ["in"]),
        ([60, 95, 105, 94, 106], ["in"]),
        ([60, 95, 105, 94, 106, 60], []),
        ([95, 105, 94, 106], []),
        ([98, 104, 140], ["in"]),
        ([60, 100, 140, 100, 60, 140], ["in", "out", "in"]),
    ],
)
def test_jitter_counts_once_at_most(heights, directions):
    assert [way for way, _ in crossings([(50, y) for y in heights])] == directions


def test_going_round_the_end_is_no_crossing():
    assert crossings([(250, 60), (250, 140), (50, 140), (50, 60)]) == [("out", 2.5)]


@pytest.mark.parametrize("line", [(1, 2, 3), (5, 5, 5, 5), (0, 0.5, 1, 0.5), (0, 0, "nan", 9), 7])
def test_what_is_no_line_is_refused(line):
    with pytest.raises(ValueError, match="a line"):
        Line.of(line)
