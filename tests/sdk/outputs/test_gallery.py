"""Which crops a report keeps."""

from collections import defaultdict

from hypothesis import given
from hypothesis import strategies as st

from closeup._outputs.report.gallery import Category, Gallery, Origin, Tile


@given(st.lists(st.tuples(st.sampled_from("aaaabbcde"), st.floats(0, 1))), st.integers(1, 12))
def test_each_class_keeps_its_count_and_its_least_sure(objects, room):
    gallery, scores = Gallery(room), defaultdict(list)
    for label, score in objects:
        gallery.add(Category("", label), score, lambda x=score: Tile(x, "", Origin(""), None))
        scores[label].append(score)

    kept = {shelf.label: [x.score for x in each.tiles] for shelf, each in gallery.groups.items()}
    most = max(map(len, kept.values()), default=0)
    for label, own in scores.items():
        assert gallery.groups[Category("", label)].count == len(own)
        assert kept[label] == sorted(own)[: len(kept[label])]
        # No class gives way to a larger one.
        assert len(kept[label]) >= min(len(own), most - 1)
        assert kept[label] or len(scores) > room
    shown = sum(map(len, kept.values()))
    assert shown == len(objects) if len(objects) <= room else room - len(scores) <= shown <= room
