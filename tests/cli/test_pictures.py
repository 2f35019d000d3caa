"""The names of the folders that `closeup predict --crops` writes."""

from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from closeup_server.files.label_folders import folder_name


@given(*[st.text(max_size=9) | st.sampled_from(["..", ".", "a/b", "a%2Fb", "NUL", "C:\\x"])] * 2)
def test_a_label_makes_one_folder_of_its_own(label, other):
    name = folder_name(label)
    assert Path("out", name).resolve().parent == Path("out").resolve()
    assert "\\" not in name
    assert name != "NUL"
    assert (name == folder_name(other)) == (label == other)
