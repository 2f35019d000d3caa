"""The names of the folders that `closeup predict --crops` and `--sort` write."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from closeup_server.files.label_folders import folder_name, label_of
from closeup_server.files.photo_files import is_hidden

# Random text would hardly ever hold an escape, or a name that is special.
PIECES = st.sampled_from([*"a./\\%: -\né", "%2F", "%25", "NUL", "(none)"])


@pytest.mark.parametrize(
    ("label", "name"),
    [
        ("red car", "red car"),
        ("on/off", "on%2Foff"),
        ("on%2Foff", "on%252Foff"),
        ("..", "%2E%2E"),
        ("C:\\x", "C%3A%5Cx"),
        ("nul.txt", "%6Eul.txt"),
        ("", "(none)"),
        ("(none)", "%28none)"),
    ],
)
def test_a_label_and_its_folder(label, name):
    assert (folder_name(label), label_of(name)) == (name, label)


@given(PIECES | st.lists(PIECES, max_size=4).map("".join) | st.text(max_size=9))
def test_a_label_makes_one_visible_folder_from_which_it_is_read_back(label):
    name = folder_name(label)
    assert not set(name) & set("/\\\0")
    assert not is_hidden(name)
    assert label_of(name) == label


def test_long_labels_fit_and_stay_apart():
    names = {folder_name("é" * 200 + end) for end in "ab"}
    assert [len(name.encode()) <= 255 for name in names] == [True, True]


def test_a_folder_that_a_person_named_is_its_own_label():
    assert [label_of(name) for name in ("50% off", "a%20b")] == ["50% off", "a%20b"]
