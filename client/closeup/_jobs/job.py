"""The arguments that the jobs on photos and on videos share, and their checks."""

import os
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from attrs import define, field

from closeup._jobs import reads
from closeup._jobs.servers import Server
from closeup._outputs import destinations
from closeup._outputs.guard import Outputs
from closeup._types import FilePath


def optional_path(path: FilePath | None) -> Path | None:
    return None if path is None else Path(path)


def path_list(given: FilePath | Iterable[FilePath]) -> list[Path]:
    paths = [given] if isinstance(given, str | os.PathLike) else list(given)
    # An unset variable of the shell would otherwise stand for the working folder.
    if not paths or "" in paths:
        raise ValueError("a path is empty")
    return list(map(Path, paths))


def check_report(page: Path | None) -> None:
    # The suffix keeps `--report *.jpg` from overwriting a photo.
    if page and (page.suffix.lower() not in (".html", ".htm") or page.is_dir()):
        raise ValueError(f"--report {page} is not the name of a file that ends in .html")


@define(kw_only=True)
class Job:
    """The outputs that any such job can write."""

    out: Path | None = field(default=None, converter=optional_path)
    """The file for the results. Its suffix chooses the format."""
    report: Path | None = field(default=None, converter=optional_path)
    """An HTML file with the counts and the crops, least sure first."""
    draw: Path | None = field(default=None, converter=optional_path)
    """For photos, a folder of annotated pictures. For a video, an annotated MP4 file."""
    blur: Path | None = field(default=None, converter=optional_path)
    """A folder of photos, or an MP4 file, in which the objects or their parts are hidden."""
    font: Path | None = field(default=None, converter=optional_path)
    """A TrueType or OpenType file for the drawn labels."""
    crops: Path | None = field(default=None, converter=optional_path)
    """A folder for each object's picture, with a folder in it for each label."""
    crops_by: str | None = None
    """The classifier whose label names a crop's folder. By default it is the detector's."""

    def _check_arguments(self, **needs: str) -> None:
        """Raises ValueError for arguments that don't go together. Each keyword needs its value."""
        for name, needed in {"crops_by": "crops", "font": "draw", **needs}.items():
            if getattr(self, name) and not getattr(self, needed):
                raise ValueError(f"--{name.replace('_', '-')} needs --{needed}")
        check_report(self.report)

    def _guard(
        self,
        server: Server,
        inputs: Iterable[FilePath | None],
        files: Iterable[Path | None],
        folders: Iterable[Path | None],
    ) -> Outputs:
        """Raises unless the shared outputs, and these further ones, can be written."""
        from closeup._drawing.marks import load_font

        outputs = Outputs([*inputs, self.font, *reads.of_server(server)])
        outputs.check(self.out, self.report, *files)
        for folder in filter(None, (self.crops, self.report and self.report.parent, *folders)):
            destinations.check(folder)
        load_font(self.font, 12)
        return outputs

    def _lock(self) -> AbstractContextManager[None]:
        return destinations.locked(self.out) if self.out else nullcontext()
