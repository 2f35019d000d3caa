"""Any other head: the user's own `decode` gets the raw outputs, and gives the boxes."""

from dataclasses import replace

from closeup_server.graphs.graph import Network, Size
from closeup_server.networks.detectors import deepstream, refusals
from closeup_server.networks.detectors.family import Letterbox, Reading
from closeup_server.networks.exports import adapt, several
from closeup_server.networks.exports.export import Export

# Of the rows that closeup_runtime/decoder.py makes of what `decode` returns.
READING = Reading(None, "pixels", gives_corners=True)

FAMILY = replace(
    deepstream.FAMILY,
    names=("decoder",),
    other_names=(),
    letterbox=Letterbox("stretch"),
    layout="anything",
    read=lambda _trial: READING,
    normalised_like="most detectors",
)


def load(table: str, export: Export, size_hw: Size) -> tuple[Network, dict[str, tuple[int, ...]]]:
    """A network that packs all outputs into one, and the dims of each for one image."""
    refusals.check_task(table, export)
    whole = several.with_one_input(export, size_hw)
    dims = {name: each.shape for name, each in several.outputs_for_noise(whole, size_hw).items()}
    whole, name = several.packed(whole, dims)
    return adapt.to_network(whole, size_hw, name), dims
