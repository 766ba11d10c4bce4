"""Which of an entity's values are searched, and which of those are its names."""

import html
import re
from functools import cache
from typing import Any

from followthemoney import model

_UNSEARCHED_TYPES = {"entity", "json", "checksum", "mimetype", "language", "gender"}
_BOOKKEEPING = {"processingStatus", "processingAgent", "processingError", "processedAt", "detectedSchema"}
_MARKUP = re.compile(r"<[^<>]*>")
_PROSE = {"name", "text", "html", "string", "address"}


@cache
def _kinds(schema: str) -> dict[str, str]:
    owner, kinds = model[schema], {}
    for name, prop in owner.properties.items():
        if prop.type.name not in _UNSEARCHED_TYPES and name not in _BOOKKEEPING:
            # A name that a document only mentions is hidden, and must not outrank its bearer.
            is_name = not prop.hidden and (prop.type.name == "name" or name in owner.caption[:2])
            kinds[name] = "name" if is_name else "html" if prop.type.name == "html" else "text"
    return kinds


def searched(entity: dict[str, Any]) -> tuple[list[str], list[str]]:
    """The names, and the other text."""
    kinds, properties = _kinds(entity["schema"]), entity["properties"]
    names: list[str] = []
    texts: list[str] = []
    for prop, values in properties.items():
        kind = kinds.get(prop)
        if kind == "name":
            names += values
        elif kind == "text":
            texts += values
        elif kind == "html" and "bodyText" not in properties:
            texts += [html.unescape(_MARKUP.sub(" ", value)) for value in values]
    return names, texts


@cache
def lineage() -> dict[str, list[str]]:
    """Each schema, with itself and all that it extends."""
    return {name: sorted(schema.names) for name, schema in model.schemata.items()}


def property_types() -> dict[str, dict[str, Any]]:
    """A server's mapping of each property. Dates stay text, since most are only a year or a month."""
    searchable = {name for schema in model.schemata for name in _kinds(schema)}
    prose = {prop.name for prop in model.properties if prop.type.name in _PROSE}
    return {
        prop.name: ({"type": "text"} if prop.name in prose else {"type": "keyword", "ignore_above": 2000})
        | ({"copy_to": "text"} if prop.name in searchable else {})
        for prop in model.properties
        if not prop.stub
    }
