"""What `closeup predict` does."""

import logging
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from closeup import Cascade, Client, CloseupError, InvalidRequestError, Result, UnavailableError
from closeup._drawing import load_font
from closeup._text import printable
from closeup_cli import parameter_flags, sending, server
from closeup_cli.predict import formats, inputs, output, paths
from closeup_cli.predict.output import Output
from closeup_cli.predict.pictures import Pictures
from closeup_server.files import photo_files

# About half a minute, which outlasts a restart of the server.
_RETRIES = 11

log = logging.getLogger(__name__)


def run(args: Namespace) -> int:
    """A bad photo is reported and the rest go on; the exit status is then 1."""
    found = inputs.gather(args.paths, args.crops)
    read = [*found.photos, *[Path("/dev/stdin")] * (inputs.STANDARD_INPUT in args.paths)]
    if args.out and paths.is_input_or_image(args.out, read):
        raise CloseupError(f"--out {args.out} would overwrite an input or an image.")
    load_font(args.font, 12)
    parameters = parameter_flags.given(args)

    with (
        _connected(args, parameters) as (client, cascade),
        _output(args, cascade, found.photos, parameters) as results,
    ):
        pictures = Pictures(args, found.photos, results.stems) if args.draw or args.crops else None
        todo = [photo for photo in found.photos if not results.is_finished(photo)]
        counts = Counter(earlier=len(found.photos) - len(todo), skipped=found.skipped)
        sent = sending.send(client, todo, found.source, concurrency=args.concurrency, **parameters)
        for photo, outcome in sent:
            if isinstance(outcome, CloseupError):
                counts[_judge(photo, outcome, client)] += 1
                continue
            if args.out and cascade and outcome.build != cascade.build:
                raise CloseupError(f"The server has changed to the build {outcome.build}.")
            is_drawn = not pictures or _draw(pictures, photo, found.source(photo), outcome)
            results.add(photo, outcome, pictures.stems[photo] if pictures else None, not is_drawn)
            counts["done" if is_drawn else "undrawn"] += 1
    _summarise(args, counts)
    has_result = counts["done"] + counts["earlier"] > 0
    return 0 if has_result and not counts["failed"] + counts["undrawn"] else 1


@contextmanager
def _connected(
    args: Namespace, parameters: dict[str, Any]
) -> Iterator[tuple[Client, Cascade | None]]:
    """The cascade is None if its repository is too old to describe itself."""
    with server.reached(args) as (url, model):
        options = {"headers": dict(args.header), "ca_file": args.ca_file, "timeout": args.timeout}
        try:
            # Few retries, so that a wrong address fails quickly.
            with Client(url, model=model, retries=1, **options) as client:
                cascade: Cascade | None = client.describe()
        except InvalidRequestError as error:
            if error.code != "parameter_unknown":
                raise
            cascade = None
        except ValueError as error:
            raise CloseupError(str(error)) from error
        if cascade and args.crops_by and args.crops_by not in cascade.classifiers:
            raise CloseupError(f"--crops-by must be one of: {', '.join(cascade.classifiers)}")
        with Client(url, model=model, retries=_RETRIES, **options) as client:
            if args.out and parameters:
                # A mistyped one is refused now, before the earlier results are overwritten.
                client.predict(server.ONE_PIXEL, **parameters)
            yield client, cascade


def _output(
    args: Namespace, cascade: Cascade | None, photos: list[Path], parameters: dict[str, Any]
) -> AbstractContextManager[Output]:
    def described() -> Cascade:
        if cascade is None:
            raise CloseupError("This output needs a newer repository. Build it again.")
        return cascade

    form = formats.choose(args.format, described, photos)
    if not args.out:
        return output.to_standard_output(form)
    settings: dict[str, Any] = {
        "build": described().build,
        "output": args.format,
        "parameters": parameters,
    }
    folders = {x: paths.key(y) for x in ("draw", "crops") if (y := getattr(args, x))}
    settings["pictures"] = {**folders, "crops_by": args.crops_by} if folders else None
    return output.to_file(form, args.out, settings, args.resume)


def _judge(photo: Path, error: CloseupError, client: Client) -> str:
    """Raises if the rest would fail too."""
    if sending.is_about_parameters(error):
        raise error
    if isinstance(error, UnavailableError):
        client.wait_until_ready(2)
    # The shell's * brings other files along.
    is_named_as_image = photo_files.has_image_suffix(photo) or photo == inputs.STANDARD_INPUT
    is_no_image = error.code in ("image_unrecognised", "image_empty", "file_too_large")
    if is_no_image and not is_named_as_image and not photo_files.holds_image(photo):
        return "skipped"
    log.error("%s: %s", printable(str(photo)), sending.cause(error))
    return "failed"


def _draw(pictures: Pictures, photo: Path, source: Path | bytes, result: Result) -> bool:
    try:
        pictures.write(photo, source, result)
    except (CloseupError, OSError, ValueError) as error:
        log.error("%s: no picture was drawn: %s", printable(str(photo)), error)
        return False
    return True


def _summarise(args: Namespace, counts: Counter[str]) -> None:
    words = {
        "done": "done",
        "earlier": "done before",
        "undrawn": "done without their pictures",
        "failed": "failed",
        "skipped": "skipped as not images",
    }
    if counts.total() > 1 or not counts["done"]:
        log.info("Files: %s.", ", ".join(f"{counts[x]} {y}" for x, y in words.items() if counts[x]))
    for what, place in (("results", args.out), ("pictures", args.draw), ("crops", args.crops)):
        if place:
            log.info("The %s are in %s", what, place)
