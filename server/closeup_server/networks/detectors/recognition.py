"""Which family an export belongs to, from its inputs, its outputs and its metadata."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from closeup_server.errors import BuildError
from closeup_server.graphs.graph import Network, Size
from closeup_server.networks.detectors import joining, obb, refusals
from closeup_server.networks.detectors.families import FAMILIES
from closeup_server.networks.detectors.family import Family, Reading, Trial, Units
from closeup_server.networks.detectors.joining import Joining
from closeup_server.networks.exports import adapt, several
from closeup_server.networks.exports.export import Export


class Match(NamedTuple):
    family: Family
    reading: Reading


@dataclass(frozen=True)
class Loaded:
    """An export as a network with one output. `table` is its place in closeup.toml."""

    table: str
    export: Export
    network: Network
    joining: Joining

    @property
    def gives(self) -> str:
        if self.joining.widths:
            return f"{self.export.path} has the outputs {self.export.listed_outputs()}"
        return f"{self.export.path} gives {[1, *self.network.output_dims]}"

    def trial(self, labels: int | None = None, points: int | None = None) -> Trial:
        said_points, point_fields = self.export.metadata.points or (None, None)
        described, prototypes = self.export.metadata.rf_detr, self.joining.prototypes
        return Trial(
            size_hw=self.network.size_hw,
            output=self.network.samples[0],
            widths=self.joining.widths,
            levels=self.joining.levels,
            labels=labels,
            points=said_points if points is None else points,
            point_fields=point_fields,
            mask_weights=prototypes.channels if prototypes else 0,
            has_nms=adapt.has_nms(self.network),
            class_columns=described.columns if described else (),
        )


def load(table: str, export: Export, size_hw: Size) -> Loaded:
    refusals.check_task(table, export)
    whole = several.with_one_input(export, size_hw)
    found = _joining(table, whole, size_hw)
    if found.widths:
        whole, name = several.joined(whole, found.names, found.levels, found.widths)
    else:
        ((name,),) = found.names
        refusals.check_quantisation(export, name)
    return Loaded(table, export, adapt.to_network(whole, size_hw, name), found)


def _joining(table: str, export: Export, size_hw: Size) -> Joining:
    if len(export.outputs) == 1:
        return Joining.of_one(next(iter(export.outputs)))
    outputs = several.outputs_for_noise(export, size_hw)
    if found := joining.find(outputs):
        return found
    raise refusals.of_outputs(table, export, outputs)


def matches(loaded: Loaded, trial: Trial, named: str | None = None) -> list[Match]:
    """One or more, the likeliest first."""
    is_rotated = obb.NAME in (named, loaded.export.metadata.task)
    families = (each for each in FAMILIES if (each.name == obb.NAME) == is_rotated)
    found = [Match(each, reading) for each in families if (reading := each.read(trial))]
    if loaded.export.metadata.is_ultralytics and named != "yolox":
        found = [each for each in found if each.family.name != "yolox"]
    if loaded.export.side_inputs:
        # Another family's second input may mean something else, such as a scale.
        found = [each for each in found if each.family.name == "detr"]
    if not found:
        raise refusals.of_values(loaded.table, loaded.gives, loaded.export, trial)
    return sorted(found, key=lambda each: (needs_units(each), not each.family.is_distinctive))


def needs_units(match: Match) -> bool:
    """Small values could as well be offsets, so the user has to confirm them as fractions."""
    return match.reading.box_units == "fractions" and not match.family.may_give_fractions


def is_certain(found: list[Match]) -> bool:
    best = [each for each in found if needs_units(each) == needs_units(found[0])]
    return sum(each.family.is_distinctive for each in best) == 1


def choose(loaded: Loaded, trial: Trial, named: str | None, box_units: Units | None) -> Match:
    if named == obb.NAME and (task := loaded.export.metadata.task) not in (None, obb.NAME):
        raise BuildError(
            f'{loaded.table}.family is "obb", but {loaded.export.path} was exported for the task '
            f"{task!r}, so it has no angles. Remove the key."
        )
    found, table = matches(loaded, trial, named), loaded.table
    likely = found[:1] if is_certain(found) else found
    choices = " or ".join(dict.fromkeys(f'"{each.family.name}"' for each in likely))
    if named is None:
        if not is_certain(found):
            raise BuildError(
                f"{loaded.gives}, as several kinds of detector do, and its metadata doesn't say "
                f"which it is. If it is one, set {table}.family = {choices}."
            )
        return _in_units(loaded, found[0], box_units)
    allowed = [each for each in found if named in each.family.all_names]
    if not allowed:
        layouts = " or ".join(each.layout for each in FAMILIES if named in each.names)
        raise BuildError(
            f"{loaded.gives}, but a {named} detector gives {layouts or 'something else'} for an "
            f"image. It looks like {choices}."
        )
    best = min(allowed, key=lambda each: (needs_units(each), each.family.all_names.index(named)))
    return _in_units(loaded, best, box_units)


def _in_units(loaded: Loaded, match: Match, box_units: Units | None) -> Match:
    key, seen = f"{loaded.table}.box_units", match.reading.box_units
    if box_units is None and needs_units(match):
        raise BuildError(
            f"{loaded.gives}, as a {match.family.name} detector does, but with boxes in fractions "
            f'of the image and not in pixels. If that is right, set {key} = "fractions".'
        )
    if box_units in (None, seen):
        return match
    # After an NMS of its own, noise leaves no box to tell the unit from.
    if seen is None or loaded.network.samples[0].max() > 0:
        kind = f"boxes in {seen}" if seen else "offsets that Closeup turns into boxes"
        raise BuildError(
            f'{key} is "{box_units}", but {loaded.gives}, with {kind}. Remove the key.'
        )
    return Match(match.family, replace(match.reading, box_units=box_units))
