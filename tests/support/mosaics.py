"""Large photos of small people, made of COCO's, and a detector's F1 on them."""

import json

from PIL import Image

from support import photos
from support.reference import overlap

_SIDE, _ACROSS, _LEAST_PIXELS = 320, 6, 24


def of_coco(folder):
    """For each mosaic: its file, the people to find, and the boxes of those who don't count."""
    truth = json.loads((folder / "instances.json").read_text())
    (person,) = (each["id"] for each in truth["categories"] if each["name"] == "person")
    records, count = sorted(truth["images"], key=lambda each: each["file_name"]), _ACROSS**2
    for start in range(0, len(records) - count + 1, count):
        mosaic, people, others = Image.new("RGB", (_SIDE * _ACROSS,) * 2, (114,) * 3), [], []
        for number, record in enumerate(records[start : start + count]):
            top, left = (_SIDE * each for each in divmod(number, _ACROSS))
            with Image.open(folder / "images" / record["file_name"]) as photo:
                scale = _SIDE / max(photo.size)
                size = [round(side * scale) for side in photo.size]
                mosaic.paste(photo.convert("RGB").resize(size, Image.LANCZOS), (left, top))
            for each in truth["annotations"]:
                if (each["image_id"], each["category_id"]) == (record["id"], person):
                    x, y, width, height = (value * scale for value in each["bbox"])
                    counts = max(width, height) >= _LEAST_PIXELS and not each.get("iscrowd")
                    box = (left + x, top + y, left + x + width, top + y + height)
                    (people if counts else others).append(box)
        yield photos.encode(mosaic, compress_level=1), people, others


def f1(results, mosaics):
    """At an IoU of 0.5. Finding a person who doesn't count is neither right nor wrong."""
    right = reported = wanted = 0
    for result, (_, people, others) in zip(results, mosaics, strict=True):
        free = list(people)
        for found in (each.box for each in result.objects if each.label == "person"):
            best = max(free, key=lambda box: overlap(box, found), default=None)
            if best and overlap(best, found) >= 0.5:
                free.remove(best)
                right += 1
            elif any(overlap(box, found) >= 0.5 for box in others):
                continue
            reported += 1
        wanted += len(people)
    return 2 * right / (reported + wanted)
