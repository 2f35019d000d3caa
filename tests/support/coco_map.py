"""COCO's own measure of a detector, through pycocotools."""

from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval


class CocoSet:
    def __init__(self, folder):
        self.truth = COCO(folder / "instances.json")
        self.photos = {
            image["id"]: folder / "images" / image["file_name"]
            for image in self.truth.imgs.values()
        }

    def mean_average_precision(self, found):
        """`found` maps an image id to its (x1, y1, x2, y2), score and class from 0 to 79."""
        categories = sorted(self.truth.getCatIds())
        records = [
            {
                "image_id": image_id,
                "category_id": categories[class_id],
                "bbox": [x1, y1, x2 - x1, y2 - y1],
                "score": score,
            }
            for image_id, objects in found.items()
            for (x1, y1, x2, y2), score, class_id in objects
        ]
        evaluation = COCOeval(self.truth, self.truth.loadRes(records), "bbox")
        evaluation.params.imgIds = list(found)
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
        return 100 * evaluation.stats[0]
