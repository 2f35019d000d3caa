"""Pictures for the paint detector, damaged files, and scikit-image's real photos."""

import io
from pathlib import Path

import numpy as np
import pi_heif
import skimage.data
from PIL import Image, ImageOps

from support.networks import TILE

COLOURS = {"red": (255, 0, 0), "green": (0, 255, 0), "blue": (0, 0, 255)}
GREY = 100
REAL = Path(skimage.data.__path__[0])

pi_heif.register_heif_opener()


def upright(file):
    """The reference: Pillow's pixels, without alpha, and the upper 8 of 16 bits."""
    image = ImageOps.exif_transpose(Image.open(io.BytesIO(file)))
    if image.mode.startswith("I"):
        image = Image.fromarray((np.asarray(image) // 256).astype(np.uint8))
    return np.asarray(image if image.mode == "RGB" else image.convert("RGBA"))[..., :3]


def declaring(width, height):
    """A small JPEG whose header claims this size."""
    file = bytearray(encode(canvas((64, 64)), "JPEG"))
    size = file.index(b"\xff\xc0") + 5
    file[size : size + 4] = height.to_bytes(2) + width.to_bytes(2)
    return bytes(file)


def encode(image, kind="PNG", **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def canvas(size_wh, **patches):
    """Grey, with patches such as red=(x1, y1, x2, y2)."""
    image = Image.new("RGB", size_wh, (GREY,) * 3)
    for colour, box in patches.items():
        image.paste(COLOURS[colour], box)
    return image


def painted(size_wh, **patches):
    return encode(canvas(size_wh, **patches))


def crowd(count):
    """A picture of `count` tiles, and the green level of each by its box."""
    image, levels = canvas((640, 640)), {}
    for index in range(count):
        y, x = (TILE * each for each in divmod(index, 640 // TILE))
        box = (x, y, x + TILE, y + TILE)
        levels[box] = index * 37 % 160
        image.paste((255, levels[box], 255), box)
    return encode(image), levels


def jpeg():
    with Image.open(REAL / "chelsea.png") as cat:
        return encode(cat, "JPEG")


def cut_short():
    return jpeg()[: len(jpeg()) // 2]


def broken_huffman_table():
    """Its header reads well; decoding fails."""
    file = bytearray(jpeg())
    code_counts = file.index(b"\xff\xc4") + 5
    file[code_counts : code_counts + 16] = b"\xff" * 16
    return bytes(file)
