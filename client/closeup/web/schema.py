"""The OpenAPI description of the routes. Documents may gain keys, so none is closed."""

from importlib.metadata import version
from typing import Any

from closeup.web.preview import LONGEST_SIDE, TRANSPARENCY_HEADER
from closeup.web.uploads import FIELD
from closeup_runtime.contract.parameters import FOR_A_PHOTO, Kind
from closeup_runtime.settings import LOWEST_SCORE

Schema = dict[str, Any]

_TEXT, _WHOLE, _NUMBER, _SWITCH = ({"type": x} for x in ("string", "integer", "number", "boolean"))
_FILE = {"type": "string", "format": "binary"}


def _named(name: str) -> Schema:
    return {"$ref": f"#/components/schemas/{name}"}


def _list(items: Schema, length: int | None = None) -> Schema:
    exactly = {} if length is None else {"minItems": length, "maxItems": length}
    return {"type": "array", "items": items, **exactly}


def _by_name(values: Schema) -> Schema:
    return {"type": "object", "additionalProperties": values}


def _record(required: Schema, **optional: Schema) -> Schema:
    return {"type": "object", "required": list(required), "properties": required | optional}


def _or_null(schema: Schema) -> Schema:
    return {**schema, "type": [schema["type"], "null"]}


def _means(schema: Schema, description: str) -> Schema:
    return {**schema, "description": description}


_SCORED = {"label": _TEXT, "class_id": _WHOLE, "score": _NUMBER}
_NAMES = _list(_TEXT)
_SHAPES = {"points": _WHOLE, "masks": _SWITCH, "rotated": _SWITCH}
_SCHEMAS = {
    "Classification": _record(_SCORED),
    "DetectedObject": _record(
        {
            "box": _means(_list(_NUMBER, 4), "x1, y1, x2, y2 in pixels of the upright photo"),
            **_SCORED,
            "classifications": _by_name(_list(_named("Classification"))),
        },
        features=_by_name(_list(_NUMBER)),
        skipped=_by_name(_TEXT),
        points=_list(_means(_list(_NUMBER, 3), "x, y and a score")),
        angle=_means(_NUMBER, "Of a rotated box, whose corners are the points: degrees clockwise"),
        mask=_named("Mask"),
        parts=_by_name(_list(_named("DetectedObject"))),
    ),
    "Mask": _record(
        {
            "size": _means(_list(_WHOLE, 2), "The photo's height and width"),
            "counts": _means(_TEXT, "COCO's compressed run-length encoding"),
        }
    ),
    "Result": _record(
        {
            "format": _WHOLE,
            "build": _means(_TEXT, "A digest of the weights and settings"),
            "width": _WHOLE,
            "height": _WHOLE,
            "truncated": _means(_SWITCH, "A cap dropped objects"),
            "objects": _list(_named("DetectedObject")),
        }
    ),
    "Classifier": _record(
        {
            "labels": _or_null(_NAMES),
            "classes": _or_null(_NAMES),
            "top_k": _WHOLE,
            "min_score": _NUMBER,
            "part": _or_null(_TEXT),
            "output": _TEXT,
            "aligns": _SWITCH,
            "template": _or_null(_list(_list(_NUMBER))),
            "size": _or_null(_list(_WHOLE)),
            "fills_background": _SWITCH,
            "features": _or_null(_WHOLE),
            "network": _means(_or_null(_TEXT), "Features can be compared if this is equal"),
        }
    ),
    "Part": _record({"labels": _NAMES, "of": _or_null(_NAMES), "max_objects": _WHOLE, **_SHAPES}),
    "Cascade": _record(
        {
            "format": _WHOLE,
            "build": _TEXT,
            "name": _TEXT,
            "labels": _NAMES,
            "classifiers": _by_name(_named("Classifier")),
            "parts": _by_name(_named("Part")),
            **_SHAPES,
            "tiles": _or_null(_WHOLE),
            "min_score": _or_null(_NUMBER),
            "class_min_score": _by_name(_NUMBER),
            "size": _means(_or_null(_list(_WHOLE, 2)), "The detector input's height and width"),
            "index": _means(
                _or_null(_record({"network": _TEXT, "labels": _NAMES, "reads_text": _SWITCH})),
                "With --index, what /search looks in",
            ),
            "stretches": _means(_SWITCH, "A photo loses its aspect ratio in that input"),
            "file_mib": _means(_NUMBER, "The largest file that can be sent"),
        }
    ),
    "Match": _record(
        {
            "file": _TEXT,
            "label": _TEXT,
            "box": _list(_NUMBER, 4),
            "similarity": _NUMBER,
            "id": _TEXT,
            "thumbnail": _means(_or_null(_TEXT), "A JPEG, in base64"),
        },
        time=_means(_NUMBER, "For a track, the second of its best view"),
        classifications=_by_name(_list(_named("Classification"))),
    ),
    "Matches": _record({"format": _WHOLE, "matches": _list(_named("Match"))}),
    "Health": _record({"status": {"const": "ready"}}),
    "Error": _record({"code": _means(_TEXT, "Stable, as image_truncated"), "message": _TEXT}),
}
_KINDS: dict[Kind, Schema] = {
    "threshold": {**_NUMBER, "minimum": LOWEST_SCORE, "maximum": 1},
    "count": {**_WHOLE, "minimum": 1},
    "labels": _NAMES,
    "classifiers": _NAMES,
    "switch": _SWITCH,
    "boxes": _means(_TEXT, "JSON, as [[x1, y1, x2, y2], [x1, y1, x2, y2, label]]"),
}
_REFUSALS = {
    400: "The photo, the form or a parameter is refused",
    403: "A foreign Host or Origin",
    408: "The upload stood still",
    413: "The file is past the limit",
    500: "The server's own fault",
    503: "The cascade is overloaded or can't be reached; try again",
}
_PHOTO = {
    "required": True,
    "content": {
        "multipart/form-data": {"schema": _record({FIELD: _FILE})},
        "application/octet-stream": {"schema": _FILE},
        "image/*": {"schema": _FILE},
    },
}


def document() -> Schema:
    jpeg = {"image/jpeg": {"schema": _FILE}}
    answers = _json("Result") | jpeg
    predict = _operation("predict", "Find and classify the objects in a photo", answers)
    predict["description"] = (
        "With Accept: image/jpeg, the answer is the photo with the result drawn on it. "
        "NAME.top_k and NAME.min_score set these for the classifier NAME."
    )
    predict["parameters"] = [
        {"name": each.name, "in": "query", "description": each.meaning, "schema": _KINDS[each.kind]}
        for each in FOR_A_PHOTO
    ]
    preview = _operation("preview", "The photo as the server sees it", jpeg)
    full_size = f"Don't shrink it to {LONGEST_SIDE} pixels"
    preview["parameters"] = [
        {"name": "full_size", "in": "query", "description": full_size, "schema": _SWITCH}
    ]
    dropped = {"description": "Only if the file had some", "schema": {"const": "dropped"}}
    preview["responses"]["200"]["headers"] = {TRANSPARENCY_HEADER: dropped}
    labels = "The labels, classifiers and parts"
    describe = _operation("describe", labels, _json("Cascade"), (403, 500, 503))
    health = _operation("health", "Whether the cascade answers", _json("Health"), (403, 503))
    return {
        "openapi": "3.1.0",
        "info": {"title": "Closeup", "version": version("closeup")},
        "paths": {
            "/predict": {"post": {**predict, "requestBody": _PHOTO}},
            "/preview": {"post": {**preview, "requestBody": _PHOTO}},
            "/search": _search(),
            "/describe": {"get": describe},
            "/health": {"get": health},
        },
        "components": {"schemas": _SCHEMAS},
    }


def _search() -> Schema:
    def operation(name: str, summary: str, **parameters: Schema) -> Schema:
        parameters |= {"top": _KINDS["count"], "classes": _NAMES}
        listed = [{"name": x, "in": "query", "schema": y} for x, y in parameters.items()]
        made = _operation(name, f"With --index: {summary}", _json("Matches"), (400, 403, 413, 500))
        return {**made, "parameters": listed}

    features = _record({"network": _TEXT, "features": _list(_NUMBER)})
    body = {"required": True, "content": {"application/json": {"schema": features}}}
    return {
        "get": operation("search", "search by words, or by a match's id", text=_TEXT, like=_TEXT),
        "post": {**operation("search_features", "search by features"), "requestBody": body},
    }


def _operation(
    name: str, summary: str, answer: Schema, refusals: tuple[int, ...] = tuple(_REFUSALS)
) -> Schema:
    errors = {str(x): {"description": _REFUSALS[x], "content": _json("Error")} for x in refusals}
    responses = {"200": {"description": summary, "content": answer}, **errors}
    return {"operationId": name, "summary": summary, "responses": responses}


def _json(name: str) -> Schema:
    return {"application/json": {"schema": _named(name)}}
