"""`closeup predict`."""

import json
import logging
from argparse import Namespace
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from closeup import Client, InvalidRequestError, Result
from closeup._cli import files, server, table
from closeup._drawing import annotate

# Enough to fill the server's batches.
_IN_FLIGHT = 8

log = logging.getLogger(__name__)


def predict(args: Namespace) -> int:
    """A bad photo is reported and the rest go on; the exit status is then 1."""
    photos = files.find_photos(args.paths)
    names = None
    if args.draw:
        args.draw.mkdir(parents=True, exist_ok=True)
        names = files.PictureNames(args.draw, photos)

    status = 0
    # The pool closes after the client: that cancels the calls that its threads wait for.
    with (
        server.reached(args) as (url, model),
        ThreadPoolExecutor(_IN_FLIGHT) as pool,
        Client(url, model=model) as client,
    ):
        for photo, call in _in_order(pool, client, photos):
            try:
                result = call.result()
            except (InvalidRequestError, OSError) as error:
                status = _report(photo, error)
                continue
            if args.json:
                print(json.dumps({"file": str(photo), **result.to_dict()}), flush=True)
            else:
                print(table.render(photo, result), end="\n\n", flush=True)
            try:
                if names:
                    annotate(photo, result).save(names.take(photo), quality=90)
            except OSError as error:
                status = _report(photo, error, "no picture was drawn: ")
    if names:
        log.info("The annotated pictures are in %s", args.draw)
    return status


def _report(photo: Path, error: Exception, context: str = "") -> int:
    cause = getattr(error, "strerror", None) or error
    log.error("%s: %s%s", table.printable(str(photo)), context, cause)
    return 1


def _in_order(
    pool: ThreadPoolExecutor, client: Client, photos: list[Path]
) -> Iterator[tuple[Path, Future[Result]]]:
    pending: deque[tuple[Path, Future[Result]]] = deque()
    for photo in photos:
        pending.append((photo, pool.submit(client.predict, photo)))
        if len(pending) == _IN_FLIGHT:
            yield pending.popleft()
    yield from pending
