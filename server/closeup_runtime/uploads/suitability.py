"""Which files DALI can be left to decode."""

import struct

from PIL import Image, ImageFile

from closeup_runtime.uploads import jpeg, layouts
from closeup_runtime.uploads.pictures import orientation


def suits_dali(image: ImageFile.ImageFile, file: bytes, header_length: int) -> bool:
    """Whether DALI gives Pillow's pixels, and the file's end is there, so no batch will break."""
    match image.format:
        case "JPEG":
            # A GPU's decoder turns CMYK into other colours than Pillow does.
            is_plain = image.mode != "CMYK" and _has_usual_orientation(image)
            return is_plain and file.rfind(jpeg.END, header_length) >= 0
        case "MPO":
            # Pillow has gone back to its start, and a thumbnail has an end too.
            return _has_usual_orientation(image) and jpeg.END in jpeg.markers(file)
        case "PNG":
            # These may follow the pixels, so the header can't rule them out.
            turns = (b"eXIf", b"Raw profile type exif", b"XML:com.adobe.xmp")
            is_plain = not image.info.get("default_image") and not any(x in file for x in turns)
            is_plain = is_plain and not layouts.has_16_bits(image)
            return is_plain and file.rfind(b"IEND\xaeB`\x82", header_length) >= 0
        case "WEBP":
            return orientation(image) == 1 and not getattr(image, "is_animated", False)
        case "BMP":
            # DALI would answer for a BMP whose last rows are missing.
            _, _, offset, layout = image.tile[0]
            stride = (3 * image.width + 3) // 4 * 4
            is_plain = layout == ("BGR", stride, -1) and file[10:14] == struct.pack("<I", offset)
            return is_plain and offset + stride * image.height <= len(file)
    return False


def _has_usual_orientation(image: Image.Image) -> bool:
    """Pillow also takes one from XMP, or from an EXIF entry of the wrong type. DALI doesn't."""
    entries = (struct.pack(f"{order}HHIH", 0x0112, 3, 1, orientation(image)) for order in "<>")
    return orientation(image) == 1 or any(x in image.info.get("exif", b"") for x in entries)
