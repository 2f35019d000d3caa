"""Keeps a folder of copies apart from the photos, also where it lies among them."""

from pathlib import Path

from closeup import CloseupError
from closeup._outputs import destinations
from closeup.photos import paths
from closeup.photos.inputs import Inputs
from closeup_server.files import photo_files


def require(folder: Path, inputs: Inputs, flag: str) -> None:
    """Refuses a folder with the job's photos: the next run would take them for its copies."""
    # An original among the blurred copies would be passed on with them.
    if flag == "--blur" or _is_searched(folder, inputs):
        for parent, photo in {each.parent: each for each in reversed(inputs.photos)}.items():
            if paths.is_within(parent, folder):
                raise CloseupError(
                    f"{flag} {folder} holds photos of this job, such as {photo}. "
                    f"Give a new folder, such as {folder / 'copies'}."
                )


def make(folder: Path, inputs: Inputs) -> None:
    """Makes it, and marks it if a later run would otherwise read the copies."""
    destinations.make(folder)
    if _is_searched(folder, inputs):
        with destinations.writing(folder):
            (folder / photo_files.SORTED_MARK).touch()


def _is_searched(folder: Path, inputs: Inputs) -> bool:
    return any(paths.is_within(folder, each) for each in inputs.folders)
