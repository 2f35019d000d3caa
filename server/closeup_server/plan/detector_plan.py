"""Settles [detector], or the detector of a part."""

import logging
from dataclasses import dataclass, field
from pathlib import Path

from closeup_runtime.decoder import Decoder
from closeup_runtime.rows import Fields
from closeup_runtime.settings import Fitting, Nms, Reader
from closeup_server.config import BoxesConfig
from closeup_server.errors import ConfigError
from closeup_server.files import folders
from closeup_server.graphs.nms import MAX_CANDIDATES
from closeup_server.networks import labels
from closeup_server.networks.detectors import class_count, end_to_end
from closeup_server.networks.detectors.source import Source
from closeup_server.plan import detector_sources, execution, feeding, mask_plan
from closeup_server.plan.digests import IF_USED
from closeup_server.plan.execution import Execution

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class DetectorPlan:
    source: Source
    labels: list[str]
    class_ids: list[int] | None
    min_score: float
    class_min_scores: dict[int, float]
    nms_iou: float
    trims_padding: bool
    execution: Execution
    table: str = field(compare=False)  # Its place in closeup.toml.
    points: int = 0  # Landmarks of each object.
    # NMS lets boxes of different classes suppress each other.
    across_classes: bool = False
    # Of two labels for nearly the same box, only the better is reported.
    drops_doubles: bool = False
    decoder: Path | None = None
    # As the table gives it. The source's reading has the units that hold.
    box_units: str | None = None
    masks: bool = field(default=False, metadata=IF_USED)

    @property
    def fields(self) -> Fields:
        """Of the rows that its last graph gives."""
        reading, joining = self.source.reading, self.source.joining
        if self.masks and joining and joining.prototypes:
            return Fields(self.points, False, reading.mask_weights, joining.prototypes.size_hw)
        return Fields(self.points, reading.has_angle)

    @property
    def reader(self) -> Reader:
        is_left = self.runs_nms and not self.has_nms_in_a_graph
        nms = Nms(self.nms_iou, self.across_classes) if is_left else None
        return Reader(self.fields, self.source.size_hw, nms)

    @property
    def raw_outputs(self) -> dict[str, tuple[int, ...]]:
        """What the decoder gets: each output's dims for one image, in their packed order."""
        return self.source.raw_outputs or {}

    @property
    def runs_nms(self) -> bool:
        return self.source.family.needs_nms or self.across_classes

    @property
    def has_nms_in_a_graph(self) -> bool:
        return self.runs_nms and not self.source.reading.has_angle

    def fitting(self, size_step: int | None) -> Fitting:
        """`size_step` is the served graph's."""
        return Fitting(self.source.size_hw, self.source.family.letterbox.fit, size_step)


def make(
    table: str, config: BoxesConfig, folder: Path, allow_fallback: bool, trims_padding: bool
) -> DetectorPlan:
    if trims_padding and config.accelerator == "tensorrt":
        raise ConfigError(f'{table}.padding = "least" can\'t go with TensorRT. Remove one of them.')
    given = None if config.labels is None else labels.resolve(config.labels, folder)
    count = None if given is None else len(given)
    source = detector_sources.find(table, config, folder, count, allow_fallback)
    names = _labels(table, source, source.labels if given is None else given)
    source = mask_plan.settle(table, config, source)
    plan = DetectorPlan(
        source=feeding.settle(table, config, source),
        labels=names,
        class_ids=labels.selection(config.classes, names, f"{table}.classes"),
        min_score=config.min_score or source.min_score,
        class_min_scores={
            class_id: score
            for label, score in config.class_min_score.items()
            for class_id in labels.ids_of(label, names, f"{table}.class_min_score")
        },
        nms_iou=config.nms_iou,
        trims_padding=trims_padding,
        execution=execution.settle(table, config, folder),
        table=table,
        points=source.reading.points,
        across_classes=config.nms == "all_classes",
        drops_doubles=config.nms == "distinct" and len(names) > 1,
        decoder=_decoder(table, config, folder, source, len(names)),
        box_units=config.box_units,
        masks=source.reading.mask_weights > 0,
    )
    if "nms_iou" in config.model_fields_set and not plan.runs_nms:
        log.warning("%s.nms_iou is unused, since %s gives finished boxes.", table, source.weights)
    return plan


def _labels(table: str, source: Source, names: list[str] | None) -> list[str]:
    if not names:
        count = f"its {source.classes}" if source.classes else "its"
        raise ConfigError(
            f"{source.weights} doesn't name {count} classes. "
            f'Set {table}.labels to "coco", a file or a list.'
        )
    if source.classes:
        labels.check_count(names, source.classes, source.weights, f"{table}.labels")
    elif not source.raw_outputs:
        _check_against_class_ids(table, source, names)
    return names


def _check_against_class_ids(table: str, source: Source, names: list[str]) -> None:
    counted, highest = class_count.in_graph(source.load().model), _highest_class_id(source)
    # A stored closeup.toml may give this family spare labels.
    takes_spares = source.family.layout == end_to_end.FAMILY.layout
    # Fewer may be right too: some are trained on a few classes with COCO's head.
    if counted and (highest >= len(names) or (len(names) > counted and not takes_spares)):
        labels.check_count(names, counted, source.weights, f"{table}.labels")
    gives = f"but {table}.labels gives {len(names)} labels"
    if highest >= len(names):
        raise ConfigError(f"{source.weights} has {highest + 1} classes or more, {gives}.")
    if counted and len(names) != counted:
        log.warning(
            "%s has %d classes, %s, so they may be shifted.", source.weights, counted, gives
        )


def _highest_class_id(source: Source) -> int:
    decode = source.family.decode_plainly
    found = (decode(each, source.size_hw, source.reading) for each in source.load().samples)
    return max(int(each.class_ids.max()) for each in found)


def _decoder(
    table: str, config: BoxesConfig, folder: Path, source: Source, classes: int
) -> Path | None:
    """The file, once it has decoded the network's output for noise."""
    if config.decoder is None:
        return None
    path = folder / folders.typed(config.decoder)
    if not path.is_file():
        raise ConfigError(f"{table}.decoder: there is no file {path}.")
    if path.suffix != ".py":
        raise ConfigError(f"{table}.decoder: {path} must be a Python file, and end in .py.")
    try:
        decoder = Decoder(path, source.raw_outputs or {}, source.size_hw, classes)
        decoder.rows(source.load().samples[0], MAX_CANDIDATES)
    except ValueError as error:
        raise ConfigError(f"{table}.decoder: in {path}, {error}.") from error
    return path
