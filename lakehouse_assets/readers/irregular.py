"""Rewrites JSON lines of an irregular shape into the regular one, or says what is wrong with them."""

import json
from collections.abc import Iterator
from typing import Any

import polars as pl
from followthemoney import model

from lakehouse_assets import limits
from lakehouse_assets.readers.rows import ENTITY_TIMES, PROBLEM

_LINES = {"line": pl.Int64, "text": pl.String}


class _Unusable(Exception):
    pass


def _merge_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A key given twice keeps both values, rather than the last."""
    merged: dict[str, Any] = {}
    for key, value in pairs:
        merged[key] = [merged[key], value] if key in merged else value
    return merged


_decode = json.JSONDecoder(object_pairs_hook=_merge_repeats, parse_int=str).decode


class _Line:
    def __init__(self) -> None:
        self.entities: list[dict[str, Any]] = []
        self.statements: list[dict[str, Any]] = []
        self.dropped: list[str] = []

    def read(self, data: Any) -> None:
        if isinstance(data, list) and data and all(isinstance(item, dict) for item in data):
            for item in data:
                self.read(item)
        elif isinstance(data, list) and len(data) >= 6 and isinstance(data[2], str):
            raise _Unusable("this looks like a judgement, which `lakehouse judgements --load` takes")
        elif not isinstance(data, dict):
            raise _Unusable("the line is not a JSON object")
        elif "op" in data and "entity" in data:
            raise _Unusable("this is a line of a delta file; import the full export with --replace instead")
        elif "prop" in data:
            self._statement(data)
        elif isinstance(data.get("statements"), list):
            for item in data["statements"]:
                self._statement({**item, "canonical_id": data.get("id")} if isinstance(item, dict) else item)
            if data.get("properties") or not data["statements"]:
                self._entity(data, 0)
        else:
            self._entity(data, 0)

    def _statement(self, data: Any) -> None:
        if not isinstance(data, dict) or data.get("prop") is None:
            raise _Unusable("the statement has no prop")
        if any(isinstance(data.get(name), list | dict) for name in ("value", "entity_id")):
            raise _Unusable("a statement's value and entity_id must each be one text")
        self.statements.append(data)

    def _entity(self, data: dict[str, Any], depth: int, implied: dict[str, Any] | None = None) -> Any:
        """`implied` is what its place inside another entity says about it."""
        for name in ("id", "schema"):
            if data.get(name) in (None, "") or isinstance(data[name], list | dict):
                raise _Unusable(f"the entity has no {name}")
        properties = data.get("properties") or {}
        if not isinstance(properties, dict):
            raise _Unusable('"properties" must be an object')
        if (schema := model.get(str(data["schema"]))) and not properties:
            stray = [key for key in data if key in schema.properties]
            self.dropped += [f'"{key}" must stand inside "properties"' for key in stray]
        values = {name: [value] for name, value in (implied or {}).items()}
        for name, given in properties.items():
            # A reverse property, such as `ownershipOwner`, is stored as that of the entities which are nested in it.
            reverse = prop.reverse if schema and (prop := schema.get(name)) and prop.stub else None
            found = self._values(name, given, depth + 1, {reverse.name: data["id"]} if reverse else None)
            values.setdefault(name, []).extend(found)
        referents = list(self._values("referents", data.get("referents"), depth + 1))
        kept = {name: data[name] for name in ("id", "schema", *ENTITY_TIMES) if name in data}
        self.entities.append(kept | {"properties": values, "referents": referents})
        return data["id"]

    def _values(self, name: str, given: Any, depth: int, implied: dict[str, Any] | None = None) -> Iterator[Any]:
        if depth > limits.ENTITY_NESTING:
            raise RecursionError
        if isinstance(given, list):
            for item in given:
                yield from self._values(name, item, depth + 1, implied)
        elif isinstance(given, dict) and "schema" in given and "id" in given:
            id_ = self._entity(given, depth, implied)
            yield from [] if implied else [id_]
        elif isinstance(given, dict) and isinstance(given.get("id"), str):
            yield given["id"]
        elif isinstance(given, dict):
            self.dropped.append(f"{name} holds an object that is not an entity")
        elif given is not None:
            yield given


def rewrite(lines: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame, pl.DataFrame]:
    """Lines of entities, lines of statements, and the problems."""
    entities: list[tuple[int, str]] = []
    statements: list[tuple[int, str]] = []
    refused: list[tuple[int, str, bool]] = []
    has_content = pl.col("text").str.contains(r"[^\s\x1a\ufeff]")
    for number, text in lines.filter(has_content).select("line", "text").iter_rows():
        line = _Line()
        try:
            # Files that were joined with `cat` have a byte order mark in the middle.
            line.read(_decode(text.lstrip("\ufeff")))
        except json.JSONDecodeError as error:
            refused.append((number, f"this is not valid JSON ({error.msg} at column {error.pos + 1})", True))
        except RecursionError:
            refused.append((number, f"this nests deeper than {limits.ENTITY_NESTING} levels", True))
        except _Unusable as error:
            refused.append((number, str(error), True))
        else:
            entities += [(number, json.dumps(entity)) for entity in line.entities]
            statements += [(number, json.dumps(statement)) for statement in line.statements]
            refused += [(number, reason.encode(errors="replace").decode(), False) for reason in line.dropped]
    return (
        pl.DataFrame(entities, _LINES, orient="row"),
        pl.DataFrame(statements, _LINES, orient="row"),
        pl.DataFrame(refused, PROBLEM, orient="row"),
    )
