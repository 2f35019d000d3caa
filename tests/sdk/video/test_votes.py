import pytest

from closeup import Classification, DetectedObject
from closeup._tracking import votes


def seen(name=None, label=None, score=0.9, box=(0, 0, 100, 100), **more):
    ranked = (
        [Classification(label=label, class_id=-(name == "number"), score=score)] if label else []
    )
    answers = {name: ranked} if name else {}
    return DetectedObject(box=box, label="", class_id=0, score=1, classifications=answers, **more)


def vote(ballots, min_score=0):
    return votes.vote(ballots, lambda _: min_score)


def winner(name, labels, weights=(1.2, 1.1, 1), min_score=0):
    voted = vote([(seen(name, x), y) for x, y in zip(labels, weights, strict=True)], min_score)
    return [(each.label, each.score) for each in voted.classifications[name]]


def test_classes_win_by_weight():
    assert winner("colour", ["red", "blue", "blue"], (2, 2, 2)) == [("blue", 0.6)]
    assert winner("colour", ["red", "blue", "blue"], (4, 1, 1)) == [("red", 0.6)]


def test_views_that_disagree_give_no_answer_below_the_min_score():
    assert winner("colour", ["red", "green", "blue"], min_score=0.4) == []
    assert winner("colour", ["red", "blue", "blue"], (1, 1, 1), min_score=0.6) == [("blue", 0.6)]


def test_none_of_these_is_a_vote_too():
    assert winner("colour", ["red", None, None]) == []
    assert winner("colour", [None, "red", "red"], (1, 1, 1)) == [("red", 0.6)]


@pytest.mark.parametrize(
    ("readings", "texts"),
    [
        (["X73519", "K78519", "K73518"], ["K73519"]),
        (["7351", "K73519", "K73519"], ["K73519"]),
        ([None, None, "K73519"], ["K73519"]),
        ([None, None, None], []),
    ],
)
def test_text_votes_by_character(readings, texts):
    assert [text for text, _ in winner("number", readings)] == texts


def test_parts_vote_with_those_in_the_same_place():
    def truck(x, *plates):
        found = [seen("number", text, box=(x + at, 80, x + at + 20, 90)) for at, text in plates]
        return seen(box=(x, 0, x + 100, 100), parts={"plate": found}), 1

    ballots = [
        truck(0),
        truck(10, (5, "AX"), (70, "BB")),
        truck(80, (72, "BB"), (4, "AA")),
        truck(200, (6, "AA")),
    ]
    plates = vote(ballots).parts["plate"]
    assert [each.classifications["number"][0].label for each in plates] == ["AA", "BB"]
    assert vote(ballots[:1]).parts == {"plate": []}


def test_features_are_averaged_and_one_answer_outweighs_any_skips():
    small = seen(skipped={"reid": "too_small", "other": "too_small"})
    ballots = [
        (small, 9),
        (seen(features={"reid": [0, 4]}), 3),
        (seen(features={"reid": [4, 0]}), 1),
    ]
    voted = vote(ballots)
    assert (voted.features, voted.skipped) == ({"reid": [1, 3]}, {"other": "too_small"})
