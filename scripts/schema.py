"""Prints the events' JSON Schema: `python -m scripts.schema > docs/events.schema.json`."""

import json
from typing import Any, get_args

import msgspec

from agent.events.types import SCHEMA, AnyEvent, Event

DESCRIPTION = (
    "Generated from agent/events/types.py. events.md gives the meanings. Fields and kinds of event may be "
    "added within one schema number. Only the daemon gives id and node."
)


def schema() -> dict[str, Any]:
    """An event of a kind that it does not know is valid, as one from a later release should be."""
    kinds = get_args(AnyEvent)
    (_, *references), definitions = msgspec.json.schema_components([Event, *kinds])
    common = _tidied(definitions.pop(Event.__name__), {})["properties"]
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "A Ringtrue event",
        "description": DESCRIPTION,
        "type": "object",
        "required": ["event", "time", "schema"],
        "properties": common | {"event": {"type": "string"}, "schema": {"const": SCHEMA}},
        "allOf": [
            {"if": {"properties": {"event": {"const": kind.name()}}}, "then": reference}
            for kind, reference in zip(kinds, references, strict=True)
        ],
        "$defs": {name: _tidied(definition, common) for name, definition in definitions.items()},
    }


def _tidied(definition: dict[str, Any], common: dict[str, Any]) -> dict[str, Any]:
    """A field that is left out while it is None is never null."""
    fields = {name: field for name, field in definition["properties"].items() if name not in common}
    for name, field in fields.items():
        if field.pop("default", "") is None:
            (fields[name],) = (choice for choice in field["anyOf"] if choice != {"type": "null"})
    return definition | {"properties": fields}


def text() -> str:
    return json.dumps(schema(), indent=1) + "\n"


if __name__ == "__main__":
    print(text(), end="")
