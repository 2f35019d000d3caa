"""The routes of `closeup watch --port`: the page, what it asks for, and /metrics."""

import base64
import io
import logging
from pathlib import Path
from typing import Any

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse, Response
from starlette.routing import Route

from closeup._tracking.records import frame_of
from closeup.watch.camera import CameraWatcher
from closeup.watch.metrics import SiteMetrics
from closeup.watch.running import RunningSite
from closeup.watch.snapshots import shrunk
from closeup.web import pages
from closeup.web.access import Access

_PAGE = Path(__file__).with_name("page")

log = logging.getLogger(__name__)


def create(site: RunningSite, access: Access) -> Starlette:
    if access.is_shared:
        log.warning("Warning: other machines can see the cameras. There is no authentication.")

    def state(_request: Request) -> Response:
        events = [each.to_dict() | {"text": each.text} for each in site.recent.copy()]
        return JSONResponse({"cameras": list(map(_camera, site.cameras)), "events": events})

    def frame(request: Request) -> Response:
        """A camera's latest picture, with the boxes that belong to it."""
        index = request.path_params["index"]
        if index >= len(site.cameras) or not (latest := site.cameras[index].latest):
            raise HTTPException(404)
        shrunk(frame_of(latest)).save(file := io.BytesIO(), "JPEG", quality=80)
        objects = [{"track": x.track, "label": x.label, "box": x.box} for x in latest.objects]
        jpeg = base64.b64encode(file.getvalue()).decode()
        return JSONResponse({"size": frame_of(latest).size_wh, "jpeg": jpeg, "objects": objects})

    def snapshot(request: Request) -> Response:
        paths = {each.id: each.snapshot for each in site.recent.copy()}
        if not (path := paths.get(request.path_params["id"])) or not Path(path).is_file():
            raise HTTPException(404)
        return FileResponse(path, media_type="image/jpeg")

    def metrics(_request: Request) -> Response:
        return Response(generate_latest(SiteMetrics(site)), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    routes = [
        Route("/state", state),
        Route("/cameras/{index:int}", frame),
        Route("/snapshots/{id}", snapshot),
        Route("/metrics", metrics),
    ]
    return pages.application(routes, access, _PAGE)


def _camera(watcher: CameraWatcher) -> dict[str, Any]:
    counts = watcher.counts
    lines = [
        {"name": name, "points": [each[:2], each[2:]]}
        | {way: counts["cross", name, way] for way in ("in", "out")}
        for name, each in watcher.camera.lines.items()
    ]
    zones = [
        {"name": name, "points": each.points, "visits": (entered := counts["enter", name, None])}
        | {"inside": entered - counts["leave", name, None]}
        for name, each in watcher.camera.zones.items()
    ]
    return {
        "name": watcher.name,
        "failure": watcher.failure,
        "frames": watcher.frames,
        "dropped": watcher.dropped,
        "tracks": counts["start", None, None],
        "lines": lines,
        "zones": zones,
    }
