"""How well and how fast an index finds objects. docs/search.md has the figures.

python -m benchmarks.search accuracy DATA WORK    on DATA/flowers and DATA/coco, beside NumPy
python -m benchmarks.search million DATA WORK     look-up time, recall and memory
python -m benchmarks.search sending               the cost of a document with many features

WORK keeps the indexes, so a second run only searches. `million` needs 8 GB there.
"""

import argparse
import json
import multiprocessing
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import numpy as np
from tabulate import tabulate

from closeup import LocalServer, Result
from closeup._boxes import iou
from closeup._types import Array
from closeup.photos.progress_file import Stamp
from closeup.search import Index, IndexJob
from closeup.search.manifest import Manifest
from closeup.search.records import Entry, FileRecord
from closeup.search.table import Table
from closeup_runtime.contract import document, numbers
from closeup_runtime.models import Models
from closeup_runtime.settings import Detector, Limits, Settings

Row = dict[str, object]

NETWORKS = ("siglip-base", "dinov2-small")
TOP = 10
_CHUNK = 20_000


class Stored(NamedTuple):
    """An index's entries, as LanceDB gives them."""

    ids: Array
    files: list[Path]
    boxes: Array
    class_ids: Array
    vectors: Array


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["accuracy", "million", "sending"])
    parser.add_argument("data", type=Path, nargs="?")
    parser.add_argument("work", type=Path, nargs="?")
    parser.add_argument("--vectors", type=int, default=1_000_000)
    args = parser.parse_args()
    if args.what == "sending":
        rows = list(_sending())
    elif not args.work:
        parser.error("give DATA and WORK")
    elif args.what == "accuracy":
        rows = [x for each in NETWORKS for x in _accuracy(args.data, args.work, each)]
    else:
        rows = _million(args.data, args.work, args.vectors)
    print(tabulate(rows, "keys", "github"))


def _indexed(data: Path, work: Path, name: str, network: str) -> tuple[Path, Stored]:
    photos = data / ("coco/images" if name == "coco" else name)
    server = LocalServer(detector=None if name == "coco" else "none")
    IndexJob(photos, out=(folder := work / f"{name}-{network}"), features=network).run(server)
    with Index(folder) as index:
        rows = [x for x in index._table.latest().table.to_arrow().to_pylist() if x["vector"]]
    ids, boxes, class_ids, vectors = (
        np.array([each[key] for each in rows]) for key in ("id", "box", "class_id", "vector")
    )
    files = [Path(each["path"].decode()) for each in rows]
    return folder, Stored(ids, files, boxes, class_ids, vectors.astype(np.float32))


def _coco_classes(data: Path, stored: Stored) -> list[str]:
    """Each object's class by COCO's labels. It is empty unless a box overlaps it by half."""
    coco = json.loads((data / "coco/instances.json").read_text())
    names = {each["id"]: each["name"] for each in coco["categories"]}
    images = {each["file_name"]: each["id"] for each in coco["images"]}
    classes = []
    for file, box in zip(stored.files, stored.boxes, strict=True):
        own = [each for each in coco["annotations"] if each["image_id"] == images[file.name]]
        truth = np.array([each["bbox"] for each in own], float).reshape(-1, 4)
        overlaps = iou(np.hstack([truth[:, :2], truth[:, :2] + truth[:, 2:]]), box).ravel()
        is_right = overlaps.max(initial=0) >= 0.5
        classes.append(names[own[overlaps.argmax()]["category_id"]] if is_right else "")
    return classes


def _accuracy(data: Path, work: Path, network: str) -> Iterator[Row]:
    for name in ("flowers", "coco"):
        folder, stored = _indexed(data, work, name, network)
        kinds = [each.parent.name for each in stored.files]
        classes = np.array(_coco_classes(data, stored) if name == "coco" else kinds)
        files, every = np.array(stored.files), np.ones(len(classes), bool)
        with Index(folder) as index:
            # An object of the query's own photo would be too easy to find.
            ways = {
                "picture": list(zip(stored.vectors, classes, map(files.__ne__, files), strict=True))
            }
            if index.reads_text:
                words = sorted(set(classes) - {""})
                ways["words"] = [(index._encoder.features(f"a {x}"), x, every) for x in words]
            for way, queries in ways.items():
                yield {"network": network, "objects": f"{len(classes)} of {name}", "by": way} | (
                    _precision(index, stored, classes, queries)
                )


def _precision(
    index: Index, stored: Stored, classes: Array, queries: list[tuple[Array, str, Array]]
) -> Row:
    """Each query is its features, its class, and the objects that may be answers."""
    places = {each: place for place, each in enumerate(stored.ids.tolist())}
    ours: list[tuple[bool, float]] = []
    exact, same = ours.copy(), 0
    for features, wanted, counts in queries:
        if not wanted or not (relevant := int((counts & (classes == wanted)).sum())):
            continue
        found = np.array([places[x.id] for x in index.like_features(features, top=TOP + 40)])
        plain = np.argsort(-stored.vectors @ features)
        found, plain = found[counts[found]][:TOP], plain[counts[plain]][:TOP]
        same += set(found) == set(plain)
        for scores, ranked in ((ours, found), (exact, plain)):
            is_right = classes[ranked] == wanted
            scores.append((is_right[0], is_right[:relevant].mean()))
    (first, ten), (plain_first, plain_ten) = np.mean(ours, axis=0), np.mean(exact, axis=0)
    return {
        "queries": len(ours),
        "first is right (NumPy)": f"{first:.1%} ({plain_first:.1%})",
        "precision at 10 (NumPy)": f"{ten:.1%} ({plain_ten:.1%})",
        "NumPy's ten": f"{same} of {len(ours)}",
    }


def _generated(
    real: Stored, count: int, seed: int, views: int = 10
) -> Iterator[tuple[Array, Array]]:
    """Vectors and their class ids, in chunks. They cluster as the real ones do.

    An individual lies near a real object, and has several views. Both differ in the ways in which
    the real objects of one class do, and a little in every other way.
    """
    random, width = np.random.default_rng(seed), real.vectors.shape[1]
    means = {x: real.vectors[real.class_ids == x].mean(axis=0) for x in set(real.class_ids)}
    spread = real.vectors - np.array([means[each] for each in real.class_ids])

    def noise(rows: int, share: float) -> Array:
        mixed = (
            random.standard_normal((rows, len(spread)), np.float32) @ spread / len(spread) ** 0.5
        )
        return np.asarray(
            share * (mixed + random.standard_normal((rows, width), "f") * spread.std() / 3)
        )

    for first in range(0, count, _CHUNK):
        near = random.integers(len(spread), size=min(_CHUNK, count - first) // views)
        vectors = (real.vectors[near] + noise(len(near), 0.7)).repeat(views, axis=0)
        vectors += noise(len(vectors), 0.4)
        yield (
            vectors / np.linalg.norm(vectors, axis=1, keepdims=True),
            real.class_ids[near].repeat(views),
        )


def _fill(folder: Path, manifest: Manifest, real: Stored, count: int, queries: Array) -> Array:
    """Makes the index, and returns each query's exact similarity with each vector."""
    folder.mkdir(exist_ok=True)
    manifest.write(folder)
    table, exact, class_ids = Table.for_writing(folder, manifest.features), [], []
    thumbnail = np.random.default_rng(0).bytes(3000)
    for number, (vectors, own) in enumerate(_generated(real, count, seed=0)):
        exact.append(queries @ vectors.T)
        class_ids.append(own)
        # A match tells its vector's number by its time.
        entries = [
            Entry("", class_id, 1, (0, 0, 1, 1), number * _CHUNK + at, "{}", thumbnail, vector)
            for at, (class_id, vector) in enumerate(zip(own.tolist(), vectors, strict=True))
        ]
        names = ((f"{number}/{at}.jpg", entries[at : at + 5]) for at in range(0, len(entries), 5))
        table.commit([(FileRecord(x, 1, 0, Stamp(1, 1)), y) for x, y in names])
        # As during a long job, whose vector index starts from its first objects.
        if number in (1, 10):
            table.optimise()
    table.optimise()
    return np.vstack([np.hstack(exact), np.hstack(class_ids)])


def _million(data: Path, work: Path, count: int) -> list[Row]:
    source, real = _indexed(data, work, "coco", "siglip-base")
    folder, answers = work / f"generated-{count}", work / f"generated-{count}.npz"
    manifest = Manifest.read(source)
    if not answers.exists():
        with Index(source) as index:
            words = np.array([index._encoder.features(f"a {x}") for x in manifest.labels])
        pictures, _ = next(_generated(real, len(words), seed=1, views=1))
        queries = np.vstack([pictures, words]).astype(np.float32)
        *exact, class_ids = _fill(folder, replace(manifest, cascade={}), real, count, queries)
        cars = np.where(class_ids == manifest.labels.index("car"), 0, np.inf)
        best = [[np.argpartition(y - x, TOP)[:TOP] for x in exact] for y in (0, cars)]
        np.savez(answers, queries=queries, best=best)
    # In a new process, so that its memory is that of searching alone.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_look_up, folder, answers).result()


def _look_up(folder: Path, answers: Path) -> list[Row]:
    queries, best = (np.load(answers)[key] for key in ("queries", "best"))
    pictures, words = np.split(np.arange(len(queries)), 2)
    rows: list[Row] = []
    with Index(folder) as index:
        first = _timed(lambda: index.like_features(queries[0], top=TOP))[0]
        for classes, truth in zip((None, "car"), best, strict=True):
            for way, own in (("picture", pictures), ("words", words)):
                times, recalls = [], []
                for each in own:
                    search = partial(index.like_features, queries[each], top=TOP, classes=classes)
                    milliseconds, matches = _timed(search)
                    times.append(milliseconds)
                    recalls.append(len({x.time for x in matches} & set(truth[each])) / TOP)
                rows.append(
                    {
                        "by": way + " among cars" * bool(classes),
                        "median ms": round(median(times)),
                        "p95 ms": round(float(np.percentile(times, 95))),
                        "recall at 10": f"{np.mean(recalls):.3f}",
                        "peak MB": _peak_megabytes(),
                    }
                )
    return [*rows, {"by": "the first look-up", "median ms": round(first)}]


def _peak_megabytes() -> int:
    # `getrusage` would count the parent's too.
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(each.split()[1]) for each in lines if each.startswith("VmHWM")) * 1024 // 10**6


def _timed(call: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    answer = call()
    return 1000 * (time.perf_counter() - start), answer


def _sending(objects: int = 300, width: int = 768) -> Iterator[Row]:
    values = np.random.default_rng(0).standard_normal((objects, width), np.float32)
    settings = Settings("c", "0", Models(()), Detector(None, ["car"], None, 0, {}), {}, Limits())

    def written(lists: Callable[[Array], list[Any]]) -> str:
        answers = (document.Answers(features={"features": each}) for each in lists(values))
        found = [document.Detection([0, 0, 9, 9], 0, 1, answers=each) for each in answers]
        return document.write(settings, document.Findings((9, 9), found, False))

    def one_by_one(rows: Array) -> list[Any]:
        return [[float(f"{x:.7g}") for x in row] for row in rows.tolist()]

    for name, lists in (("Closeup", numbers.lists), ("Python's json", one_by_one)):
        writes = [_timed(partial(written, lists)) for _ in range(15)]
        text = writes[0][1]
        reads = [_timed(partial(_read, text))[0] for _ in range(15)]
        yield {
            "written by": name,
            "MB": round(len(text) / 1e6, 1),
            "server ms": round(median(each for each, _ in writes), 1),
            "client ms": round(median(reads), 1),
        }


def _read(text: str) -> Result:
    return Result.from_dict(json.loads(text))


if __name__ == "__main__":
    main()
