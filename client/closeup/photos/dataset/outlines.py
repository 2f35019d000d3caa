"""Turns a mask into polygons, which is how trainers and labelling tools hold one."""

import math
from collections.abc import Sequence

import numpy as np

from closeup import Mask
from closeup._masks import touched
from closeup.photos.dataset.samples import Polygon
from closeup_server.extras import needed

# A network's own mask is far coarser than this many cells along a box.
_MOST_CELLS = 512
# Of the largest piece's area. YOLO takes the box from the polygon, and a speck would widen it.
_SMALLEST_PIECE = 0.01


def require_shapely() -> None:
    with needed("dataset", ", or give --no-masks"):
        import shapely  # noqa: F401


def trace(mask: Mask, box: Sequence[float]) -> list[Polygon]:
    """The outline of each piece inside the box, the largest first. A polygon has no holes."""
    import shapely

    pixels = mask.to_array(box)
    step = max(math.ceil(max(pixels.shape) / _MOST_CELLS), 1)
    cells = pixels[step // 2 :: step, step // 2 :: step]
    rows, edges = np.diff(cells, prepend=False, append=False).nonzero()
    if not len(rows):
        return []
    strips = shapely.box(edges[::2], rows[::2], edges[1::2], rows[::2] + 1)
    outer = shapely.get_exterior_ring(shapely.get_parts(shapely.union_all(strips)))
    # This also swallows an island in a hole.
    pieces = sorted(
        shapely.get_parts(shapely.union_all(shapely.polygons(outer))), key=lambda x: -x.area
    )
    start = np.maximum(touched(box)[:2], 0)
    polygons: list[Polygon] = []
    for piece in pieces:
        if piece.area >= _SMALLEST_PIECE * pieces[0].area:
            # One cell removes the stairs, and leaves few enough corners to correct by hand.
            tolerance = min(1.0, piece.area / piece.length / 2)
            corners = shapely.get_coordinates(piece.simplify(tolerance))[:-1] * step
            polygons.append((np.minimum(corners, pixels.shape[::-1]) + start).tolist())
    return polygons


def joined(polygons: Sequence[Polygon]) -> Polygon:
    """One polygon that visits every piece, along lines without width between near corners."""
    whole = np.array(polygons[0])
    for piece in map(np.array, polygons[1:]):
        distances = np.linalg.norm(whole[:, np.newaxis] - piece, axis=2)
        here, there = divmod(int(distances.argmin()), len(piece))
        whole = np.concatenate([whole[: here + 1], piece[there:], piece[: there + 1], whole[here:]])
    polygon: Polygon = whole.tolist()
    return polygon
