"""The job that `closeup search` runs."""

from pathlib import Path

from attrs import define, field

from closeup._jobs import reads
from closeup._jobs.job import check_report, optional_path
from closeup._jobs.servers import Server
from closeup._outputs import destinations
from closeup._outputs.guard import Outputs
from closeup._outputs.report import report_file
from closeup._outputs.report.gallery import Category, Group, Origin, Tile
from closeup._types import Names
from closeup.search.index import Index
from closeup.search.matches import Matches


@define
class SearchJob:
    """Searches an index once, by a picture or by words, and can write a report with the crops.

    >>> print(SearchJob("library", text="a red pickup", report="pickups.html").run())
    """

    index: Path = field(converter=Path)
    """The folder that an `IndexJob` wrote."""
    like: Path | None = field(default=None, converter=optional_path, kw_only=True)
    """A picture."""
    object_number: int | None = field(default=None, kw_only=True)
    """Which of its objects to search for, from 1. With 0, the whole picture."""
    text: str | None = field(default=None, kw_only=True)
    """Words, in place of a picture."""
    top: int = field(default=20, kw_only=True)
    classes: Names | None = field(default=None, kw_only=True)
    """Only objects with these labels."""
    report: Path | None = field(default=None, converter=optional_path, kw_only=True)
    """An HTML file with the crops, best first."""

    def __attrs_post_init__(self) -> None:
        if (self.like is None) == (self.text is None):
            raise ValueError("give either --like or --text")
        if self.object_number is not None and not self.like:
            raise ValueError("--object needs --like")
        check_report(self.report)

    def run(self, server: Server | None = None) -> Matches:
        """A picture goes to this server, or to the cascade that the index has recorded."""
        with Index(self.index, server) as index:
            if self.report:
                Outputs([self.like, *reads.of_server(index.server)]).check(self.report)
                destinations.check(self.report.parent)
            if self.like:
                matches = index.like_picture(
                    self.like, top=self.top, classes=self.classes, object_number=self.object_number
                )
            else:
                matches = index.like_text(self.text or "", top=self.top, classes=self.classes)
            if self.report:
                self._write_report(self.report, matches, len(index))
        return matches

    def _write_report(self, path: Path, matches: Matches, objects: int) -> None:
        used = f"the {matches.used.label} in " if matches.used and matches.used.label else ""
        title = self.text or f"Like {used}{self.like}"
        with report_file.writing(path, {}) as report:
            report.totals.update({"Matches": len(matches), "Objects in the index": objects})
            group = Group(len(matches), is_best_first=True)
            report.gallery.groups[Category("Matches", title)] = group
            for each in matches:
                link, detail = report.link_to(each.file), ""
                if each.time is not None:
                    # A browser opens the video at that time.
                    link, detail = link and f"{link}#t={each.time}", f"at {each.time:.1f} s"
                origin = Origin(str(each.file), link, detail)
                group.tiles.append(Tile(each.similarity, each.title, origin, each.thumbnail))
