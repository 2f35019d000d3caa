"""The label map of TensorFlow's Object Detection API, in protobuf's text format."""

import re
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format

from closeup_server.networks.label_files.ids import Entry, by_id

_AN_ITEM = re.compile(r"^[ \t]*item\s*(:\s*)?\{", re.MULTILINE)
_SCHEMA = """
    name: "label_map.proto"
    message_type {
      name: "Item"
      field { name: "name" number: 1 type: TYPE_STRING }
      field { name: "id" number: 2 type: TYPE_INT32 }
      field { name: "display_name" number: 3 type: TYPE_STRING }
    }
    message_type {
      name: "LabelMap"
      field { name: "item" number: 1 type_name: "Item" label: LABEL_REPEATED }
    }
"""


def is_one(text: str) -> bool:
    return bool(_AN_ITEM.search(text))


def read(text: str) -> dict[int, str]:
    pool: Any = descriptor_pool.DescriptorPool()
    pool.Add(text_format.Parse(_SCHEMA, descriptor_pb2.FileDescriptorProto()))
    parsed: Any = message_factory.GetMessageClass(pool.FindMessageTypeByName("LabelMap"))()
    try:
        text_format.Parse(text, parsed, allow_unknown_field=True)
    except (text_format.ParseError, RecursionError) as error:
        raise ValueError(f"it is not a valid label map, at line {error}") from error
    entries = []
    for number, item in enumerate(parsed.item, start=1):
        if not item.HasField("id"):
            raise ValueError(f"item {number} has no id.")
        # Where there are both, `name` is a code such as "/m/01g317".
        entries.append(Entry(f"item {number}", item.id, item.display_name or item.name))
    return by_id(entries) if entries else {}
