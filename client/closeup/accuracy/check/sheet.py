"""A contact sheet of the crops as a classifier saw them, each above its answer."""

import math

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

from closeup import Classification
from closeup_runtime.tensors import Array

_MOST_CROPS = 96
_COLUMNS = 8
_SIDE = 160
_GAP = 8
_CAPTION = 34


class ContactSheet:
    def __init__(self) -> None:
        self.tiles: list[Image.Image] = []

    def add(self, rgb: Array, label: str, ranked: list[Classification]) -> None:
        if len(self.tiles) == _MOST_CROPS:
            return
        crop = Image.fromarray(rgb.round().clip(0, 255).astype(np.uint8))
        tile = Image.new("RGB", (_SIDE, _SIDE + _CAPTION), "white")
        tile.paste(ImageOps.pad(crop, (_SIDE, _SIDE), color="white"))
        lines = [label, *(f"{each.score:.2f} {each.label}" for each in ranked[:1])]
        caption = "\n".join(" ".join(line.split()) for line in lines)
        ImageDraw.Draw(tile).text((0, _SIDE + 2), caption, "black", ImageFont.load_default(13))
        self.tiles.append(tile)

    def picture(self) -> Image.Image:
        columns, rows = min(len(self.tiles), _COLUMNS), math.ceil(len(self.tiles) / _COLUMNS)
        width, height = _SIDE + _GAP, _SIDE + _CAPTION + _GAP
        sheet = Image.new("RGB", (columns * width + _GAP, rows * height + _GAP), "white")
        for number, tile in enumerate(self.tiles):
            row, column = divmod(number, _COLUMNS)
            sheet.paste(tile, (column * width + _GAP, row * height + _GAP))
        return sheet
