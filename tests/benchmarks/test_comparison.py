"""What the benchmarks conclude from their measurements."""

import numpy as np
import pytest

from benchmarks import agreement, comparison
from benchmarks.peers.plain import Found
from benchmarks.workloads import Workload

DOG, CAT = Found([0, 0, 10, 10], 16, 244), Found([20, 0, 30, 10], 15, 285)


@pytest.mark.parametrize(
    ("found", "expected"),
    [
        ([CAT, DOG], (1, 1)),
        ([DOG], (0.5, 1)),
        ([DOG, DOG, CAT, CAT], (0.5, 1)),
        ([DOG._replace(box=[3, 0, 13, 10]), CAT], (0.5, 1)),
        ([DOG._replace(class_id=15), CAT._replace(top_class=0)], (0.5, 0)),
    ],
)
def test_agreement_with_the_plain_loop(found, expected):
    assert agreement.compare([([DOG, CAT], found)]) == agreement.Agreement(*expected)


def test_a_contender_that_does_less_work_ends_the_benchmark():
    contenders = {comparison.PLAIN: lambda _: [DOG, CAT], "lazy": lambda _: [DOG]}
    with pytest.raises(SystemExit, match="lazy did not find what the plain loop found"):
        comparison.latency(contenders, Workload([b""], [[DOG, CAT]]), [[0]])


def test_every_photo_is_in_one_round_of_a_pass():
    workload = Workload([b""] * 110, [[DOG] * (n % 13) for n in range(110)])
    assert np.bincount(np.concatenate(workload.rounds(18, 2))).tolist() == [2] * 110
