"""The table [detector]."""

import logging
from dataclasses import replace
from functools import partial
from pathlib import Path

from closeup import CloseupError, InvalidRequestError
from closeup._images import rgb_pixels
from closeup_cli import sending
from closeup_cli.check.feedings import MOST_PHOTOS, Feedings, Keys
from closeup_cli.init.commented import CommentedTable
from closeup_cli.init.files import NetworkFile
from closeup_server.config import BoxesConfig
from closeup_server.files.photo_files import spread
from closeup_server.networks import catalogue
from closeup_server.networks.detectors import recognition
from closeup_server.networks.detectors.source import Source
from closeup_server.plan import detector_sources, feeding
from closeup_server.plan.detector_plan import DetectorPlan
from closeup_server.plan.execution import Execution

# Stands in for the number of classes where the output has class ids.
_MOST_CLASSES = 10_000
_USUAL_SIZES = [(side, side) for side in (640, 320, 416, 512, 560, 384, 576, 704, 800)]

log = logging.getLogger(__name__)


def make(model: str, folder: Path, photos: list[Path]) -> CommentedTable:
    table, name = CommentedTable(), model.lower()
    if Path(model).is_file() or name not in ("none", *catalogue.DETECTORS):
        _of_a_file(table, NetworkFile.read(Path(model), "detector", folder), photos)
        return table
    if photos:
        log.warning("--photos is unused, since only a detector in a file needs it.")
    if entry := catalogue.DETECTORS.get(name):
        table.set("model", name, "It finds COCO's 80 classes.")
        _selection(table, entry.min_score, "person", entry.family.needs_nms)
    else:
        table.set("model", name, "The whole photo is the one object.")
    return table


def _of_a_file(table: CommentedTable, file: NetworkFile, photos: list[Path]) -> None:
    loaded = file.load(partial(recognition.load, "detector", file.export), _USUAL_SIZES)
    found = recognition.matches(loaded, loaded.trial(len(file.names) if file.names else None))
    source = detector_sources.of_a_match(loaded, found[0])
    family, reading = found[0]
    file.confirm(reading.classes)
    tried = _best_way(_with_keys(source, file.saved_feeding), photos) if photos else None

    file.add_model(table)
    # Families that give the same output differ only in how they are fed, which photos can tell.
    if recognition.is_certain(found) or tried:
        table.set("family", family.name, "Read from its outputs.")
    else:
        choices = " or ".join(dict.fromkeys(each.family.name for each in found))
        table.ask("family", family.name, f"other detectors give this shape too. Is it {choices}?")
    if recognition.needs_units(found[0]):
        table.guess(
            "box_units", "fractions", "its boxes look like fractions of the image. Are they?"
        )
    if reading.points:
        table.set("points", reading.points, "Landmarks of each object.")
    file.add_size(table, source.size_hw)
    file.add_labels(
        table, reading.classes, "coco" if reading.classes in (80, None) else "labels.txt"
    )
    if tried:
        table.set_all(*tried)
    else:
        _stated_feeding(table, file, source)
    _selection(table, source.min_score, (file.names or ["person"])[0], family.needs_nms)


def _selection(table: CommentedTable, min_score: float, label: str, needs_nms: bool) -> None:
    table.set("min_score", min_score, "The lowest score to report.")
    table.example("classes", [label], "Report only these.")
    table.example("class_min_score", {label: 0.5})
    if needs_nms:
        table.set("nms_iou", 0.45, "Above this overlap, the weaker box of a class is dropped.")


def _stated_feeding(table: CommentedTable, file: NetworkFile, source: Source) -> None:
    like = source.family.normalised_like
    if file.saved_feeding:
        table.set_all(file.saved_feeding, f"From {file.saved.origin}.")
    elif like and not source.takes_bytes:
        usual = _own_keys(source)
        table.ask("mean", usual["mean"], "as in training, for pixels of 0-1. --photos finds it.")
        table.ask("std", usual["std"], f"likewise. These two are as for {like}.")


def _best_way(source: Source, photos: list[Path]) -> tuple[Keys, str] | None:
    """Its keys, and a note on how it did."""
    log.info("Trying the usual ways to feed %s", source.weights)
    pixels = _tried(source, photos, None)
    chosen = pixels.best if pixels.best.beats(pixels.configured) else pixels.configured
    if not chosen.agreement.is_convincing:
        log.warning(
            "However it is fed, %s finds too little that it also finds in the mirror images. "
            "Give --photos a folder that shows its classes.",
            source.weights,
        )
        return None
    keys = chosen.keys or _own_keys(source)
    # A network seldom minds how a photo is fitted, so only a large gain counts here.
    fits = _tried(_with_keys(source, keys), photos, [{"resize": each} for each in feeding.FITS])
    if fits.best.beats_by_far(fits.configured):
        chosen, keys = fits.best, keys | fits.best.keys
    return keys, f"Best on {pixels.photos} photos and their mirror images: {chosen.agreement}."


def _tried(source: Source, photos: list[Path], ways: list[Keys] | None) -> Feedings:
    names, nms_iou = [""] * (source.reading.classes or _MOST_CLASSES), BoxesConfig().nms_iou
    plan = DetectorPlan(
        source, names, None, source.min_score, {}, nms_iou, False, Execution(), "detector"
    )
    feedings = Feedings(plan, ways)
    for path in spread(photos, MOST_PHOTOS):
        try:
            feedings.add(rgb_pixels(path))
        except (InvalidRequestError, OSError) as error:
            sending.leave_out(path, error)
            photos.remove(path)
    if not feedings.photos:
        raise CloseupError("None of the photos that --photos names can be read.")
    return feedings


def _with_keys(source: Source, keys: Keys) -> Source:
    return replace(source, family=feeding.with_keys(BoxesConfig(**keys), source))


def _own_keys(source: Source) -> Keys:
    usual = source.family.normalisation
    keys: Keys = {"color_order": "bgr" if usual.bgr else "rgb"}
    if source.takes_bytes:
        return keys
    for key, values in (("mean", usual.mean), ("std", usual.std)):
        fractions = [round(each / 255, 8) for each in values]
        keys[key] = fractions if len(set(fractions)) > 1 else fractions[0]
    return keys
