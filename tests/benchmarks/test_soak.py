"""What the soak concludes from its samples of memory."""

from collections import Counter

from benchmarks.soak import memory


def test_a_leak_is_named_first_and_neither_warming_up_nor_a_spike_is_one():
    samples = [
        Counter(warming=min(n, 20) * 10**7, spiking=10**9 if n == 90 else 10**8, leaking=n * 10**6)
        for n in range(100)
    ]
    held = memory.quarters(samples)
    assert [name for name, own in held.items() if not memory.is_flat(own)] == ["leaking"]
    assert " ".join(memory.table(held).splitlines()[1].split()) == "leaking 12 37 62 87 +50.0"
