"""Brings a file of results and its progress file to the point from which a run goes on."""

import itertools
import logging
import os
import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from closeup import CloseupError
from closeup._outputs.guard import replacing
from closeup.photos import moves, paths, progress_file
from closeup.photos.progress_file import START_AGAIN, Entry, ProgressFile, Stamp

_FOLDERS = ("draw", "crops", "sort", "blur")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Framing:
    """The text around and between the photos' own."""

    head: bytes
    separator: bytes
    tail: bytes


@dataclass(frozen=True)
class EarlierRun:
    """The photos that earlier runs have finished."""

    kept: list[Entry] = field(default_factory=list)
    replaced: list[Entry] = field(default_factory=list)  # Their results have been taken out.


# Raises unless today's cascade gives these photos the results that lie in these ranges of bytes.
# It also gets the record's format.
Recheck = Callable[[list[tuple[Entry, range]], int], None]


def start(results: Path, settings: dict[str, Any], photos: int) -> EarlierRun:
    """Starts afresh. An unfinished job is set aside, in case --resume was only forgotten."""
    _complete_rewrite(results)
    progress = progress_file.path_for(results)
    old = progress_file.read(progress) if results.stat().st_size else None
    if old and _is_unfinished(old, photos):
        names = (f"{results.stem}.unfinished-{n}{results.suffix}" for n in itertools.count(1))
        aside = next(itertools.filterfalse(os.path.lexists, map(results.with_name, names)))
        for source, target in ((results, aside), (progress, progress_file.path_for(aside))):
            with replacing(target) as partial:
                shutil.copy2(source, partial)
        log.warning(
            "%s held an unfinished job, which --resume would have gone on with. It is kept "
            "as %s, and this run starts again.",
            *(results, aside),
        )
    results.write_bytes(b"")
    _save(progress, results, settings, [])
    return EarlierRun()


def resume(
    results: Path,
    settings: dict[str, Any],
    framing: Framing,
    photos: Mapping[str, Stamp | None],
    recheck: Recheck,
) -> EarlierRun:
    """Prepares to go on, or raises and changes nothing. `photos` are by absolute path."""
    _complete_rewrite(results)
    progress = progress_file.path_for(results)
    old = progress_file.read(progress)
    if old is None:
        raise CloseupError(f"Can't resume {results} without its {progress.name}.")
    here = Path(paths.absolute(results.parent))
    move = Path(old.settings.get("folder", here)), here
    _require_same_settings(results, old, settings, move)
    try:
        with results.open("rb") as file:
            entries = progress_file.intact(old, file, framing.head, framing.tail)
    except progress_file.ChangedError as where:
        message = f"Can't resume {results}: it has changed since it was written, at {where}."
        raise CloseupError(f"{message} {START_AGAIN}") from None

    found = moves.follow({each.file: each for each in entries}, photos, move)
    if moved := [(then, now) for then, now in found.items() if then != now]:
        log.info("%d finished photos have moved, such as %r to %r.", len(moved), *moved[0])
    if gone := [*dict.fromkeys(each.file for each in entries if each.file not in found)]:
        log.warning(
            "Keeping the results of %d photos that this run lacks, such as %r.", len(gone), gone[0]
        )
    earlier = EarlierRun()
    for index, entry in enumerate(entries):
        stamp = photos[found[entry.file]] if entry.file in found else None
        is_same = entry.is_of(stamp)
        size, time = stamp or (entry.size, entry.time)
        entries[index] = replace(
            entry, file=found.get(entry.file, entry.file), size=size, time=time
        )
        (earlier.kept if is_same else earlier.replaced).append(entries[index])
    dropped = {each.file for each in earlier.replaced}
    if old.settings.get("build") != settings["build"]:
        ends = itertools.pairwise([len(framing.head), *(each.end for each in entries)])
        spans = zip(entries, itertools.starmap(range, ends), strict=False)
        recheck([(x, span) for x, span in spans if x.file not in dropped], old.settings["format"])
    elif old.settings["format"] < progress_file.FORMAT:
        # Its server is still the old one, whose digest will change.
        settings = {**settings, "format": old.settings["format"]}
    if not earlier.replaced:
        _save(progress, results, settings, entries)
        return earlier
    log.info("Doing %d photos again that have changed, such as %r.", len(dropped), min(dropped))
    return replace(earlier, kept=_rewrite(results, settings, framing, entries, dropped))


def _is_unfinished(old: ProgressFile, photos: int) -> bool:
    if old.settings.get("format") == 1 and old.is_finished is None:
        # It doesn't say how its run ended.
        return 0 < len(old.entries) < photos
    return bool(old.entries) and not old.is_finished


def _require_same_settings(
    results: Path, old: ProgressFile, settings: dict[str, Any], move: moves.Move
) -> None:
    if old.settings.get("format") not in (1, 2, progress_file.FORMAT):
        raise CloseupError(f"Can't resume {results}: a newer Closeup wrote it. {START_AGAIN}")
    pictures = {**(old.settings.get("pictures") or {})}
    for flag in _FOLDERS:
        then, now = pictures.get(flag), (settings["pictures"] or {}).get(flag)
        if not (then and now and Path(now).is_dir()):
            continue
        if moves.moved_with(then, move) == Path(now) or not Path(then).exists():
            pictures[flag] = now
    before = {**old.settings, "pictures": pictures or None}
    if old.settings["format"] < progress_file.FORMAT:
        # The same cascade had another digest then, so its results must show whether it is the same.
        before["build"] = settings["build"]
    for key, value in settings.items():
        if before.get(key) != value:
            change = f"its {key} was {before.get(key)!r}, and is now {value!r}"
            raise CloseupError(f"Can't resume {results}: {change}. {START_AGAIN}")


def _rewrite(
    results: Path,
    settings: dict[str, Any],
    framing: Framing,
    entries: list[Entry],
    dropped: set[str],
) -> list[Entry]:
    """Takes photos out of both files. Renaming the new results commits it."""
    new_results, new_record = _drafts(results)
    kept = []
    try:
        with results.open("rb") as source, new_results.open("wb") as target:
            target.write(source.read(len(framing.head)))
            for entry in entries:
                text = source.read(entry.end - source.tell()).removeprefix(framing.separator)
                if entry.file not in dropped:
                    is_later = text and target.tell() > len(framing.head)
                    target.write(text := framing.separator + text if is_later else text)
                    kept.append(
                        replace(entry, end=target.tell(), checks=progress_file.checks(text))
                    )
            target.flush()
            os.fsync(target.fileno())
        shutil.copymode(results, new_results)
        _save(new_record, results, settings, kept)
        new_results.replace(os.path.realpath(results))
    finally:
        _complete_rewrite(results)
    return kept


def _complete_rewrite(results: Path) -> None:
    """Completes an interrupted `_rewrite`, or undoes it if it was not committed."""
    new_results, new_record = _drafts(results)
    if new_results.exists():
        new_record.unlink(missing_ok=True)
        new_results.unlink()
    elif new_record.exists():
        new_record.replace(progress_file.path_for(results))


def _drafts(results: Path) -> tuple[Path, Path]:
    real = Path(os.path.realpath(results))
    return real.with_name(f".{real.name}.new"), results.with_name(f".{results.name}.new.progress")


def _save(path: Path, results: Path, settings: dict[str, Any], entries: list[Entry]) -> None:
    with replacing(path) as partial, partial.open("wb") as file:
        file.write(
            progress_file.opening({**settings, "folder": paths.absolute(results.parent)}, entries)
        )
        file.flush()
        os.fsync(file.fileno())
