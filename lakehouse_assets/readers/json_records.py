"""The objects at one path of a JSON file of any size, or of a file of JSON lines."""

import json
import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from functools import cache, lru_cache
from typing import Any

import ijson
import polars as pl

from lakehouse_assets import limits, streams
from lakehouse_assets.errors import InvalidInput
from lakehouse_assets.parallel import batched
from lakehouse_assets.readers.records import Records
from lakehouse_assets.readers.tables import APART, BLOCK_ROWS

_STEP = re.compile(r"""(\.\.|//)|\[(?:\*|)\]|\[['"]([^'"]*)['"]\]|([^./\[\]]+)|[./]""")
_DIGITS = 1024
_ANY_DEPTH, _UP = "**", "../"
Events = Iterator[tuple[str, Any]]
Parents = tuple[dict[str, Any], ...]
"""An object, and those around it from the inside out."""


def _steps(path: str, name: str) -> list[str]:
    """Arrays take no step of their own, so `data.items`, `/data/items` and `$.data.items[*]` are the same."""
    if _STEP.sub("", bare := path.strip().removeprefix("$")):
        raise InvalidInput(f"{name}: `records` can't be {path}: write keys with dots, and choose rows with `filters`.")
    return [_ANY_DEPTH if deep else quoted or key for deep, quoted, key in _STEP.findall(bare) if deep or quoted or key]


def _leads_to(steps: Sequence[str], keys: Sequence[str]) -> bool:
    if steps and steps[0] == _ANY_DEPTH:
        return any(_leads_to(steps[1:], keys[start:]) for start in range(len(keys) + 1))
    return (steps[0] in ("*", keys[0]) and _leads_to(steps[1:], keys[1:])) if steps and keys else not (steps or keys)


def _built(events: Events, event: str) -> Any:
    """The object or array that this event has started."""
    found: dict[Any, Any] = {}
    key: Any = 0
    is_array = event == "start_array"
    for event, value in events:
        if event == "map_key":
            key = value
            continue
        if event in ("end_map", "end_array"):
            break
        value = _built(events, event) if event in ("start_map", "start_array") else value
        if is_array:
            found[len(found)] = value
        else:
            found[key] = [found[key], value] if key in found else value
    return list(found.values()) if is_array else found


def _below(node: Any, steps: Sequence[str], around: Parents = (), keys: tuple[str, ...] = ()) -> Iterator[Parents]:
    if isinstance(node, list):
        for item in node:
            yield from _below(item, steps, around, keys)
    elif isinstance(node, dict):
        if _leads_to(steps, keys):
            yield (node, *around)
        for key, inner in node.items() if len(keys) < len(steps) or _ANY_DEPTH in steps else ():
            if isinstance(inner, list | dict):
                yield from _below(inner, steps, (node, *around), (*keys, key))


@cache
def _first_key(path: str) -> tuple[str, str]:
    first, *rest = re.split("[./]", re.sub(r"\[\*?\]", "", path), maxsplit=1)
    return first, "".join(rest)


class JsonRecords(Records):
    def _cell(self, node: Any, path: str, column: str) -> str | None:
        if isinstance(node, list):
            cells = [cell for item in node if (cell := self._cell(item, path, column)) is not None]
            return APART.join(cells) if cells or not path else None
        if isinstance(node, dict):
            if not path:
                raise InvalidInput(
                    f'{self.name}: "{column}" is an object: read one of its keys, {", ".join(node)[:200]}.'
                )
            key, rest = (path, "") if path in node else _first_key(path)
            return self._cell(node[key], rest, column) if key in node else None
        if path:
            return None
        if isinstance(node, str):
            return node.replace(APART, "")
        if isinstance(node, Decimal) and abs(node.adjusted()) < 100:
            return f"{node:f}"
        return "" if node is None else str(node).lower()

    def _content(self) -> Iterator[bytes]:
        head, content = streams.peek(streams.of_file(self.path, self.name))
        self._held = 0
        for block in streams.as_utf8(content, json.detect_encoding(head), self.name):
            for start in range(0, len(block), limits.MB):
                piece, self._held = block[start : start + limits.MB], self._held + limits.MB
                if self._held > limits.RECORD_BYTES:
                    raise self._too_large()
                # ijson crashes on an integer that is too long for Python, and such a one fills one of these steps.
                if any(piece[end - _DIGITS : end].isdigit() for end in range(_DIGITS, len(piece) + 1, _DIGITS)):
                    raise InvalidInput(f"{self.name} has more than the limit of {_DIGITS:,} digits in a row.")
                yield piece

    def _found(self, ups: int) -> Iterator[Parents]:
        """Only what a record and its columns need is built in memory, and the rest of the file streams by."""
        steps = _steps(self.records, self.name)
        cut = max(len(steps) - ups, 0)
        while cut and steps[cut - 1] == _ANY_DEPTH:
            cut -= 1
        outer, keys = steps[:cut], list[str]()
        is_start = lru_cache(10_000)(lambda keys: _leads_to(outer, keys))
        events = ijson.basic_parse(ijson.from_iter(self._content()), multiple_values=True)
        is_simple, is_first = cut == len(steps) and _ANY_DEPTH not in steps, True
        for event, value in events:
            self._held = 0
            if event == "map_key":
                keys[-1] = value
                self.fields += [".".join(keys)] if is_first and len(self.fields) < 1000 and len(keys) < 4 else []
            elif event == "end_map":
                keys.pop()
            elif event == "start_map" and not is_start(tuple(keys)):
                keys.append("")
                if len(keys) > limits.RECORD_NESTING:
                    raise RecursionError
            elif event == "start_map":
                node = _built(events, event)
                for found in [(node,)] if is_simple else _below(node, steps, (), tuple(keys)):
                    self.fields, is_first = list(found[0]) if is_first else self.fields, False
                    yield found

    def _frames(self) -> Iterator[pl.DataFrame]:
        columns = [(column, column.count(_UP), column.replace(_UP, "").removeprefix("$.")) for column in self.names]
        rows = (
            [self._cell(found[ups], path, column) if ups < len(found) else None for column, ups, path in columns]
            for found in self._found(max(ups for _, ups, _ in columns))
        )
        try:
            for batch in batched(rows, BLOCK_ROWS):
                yield pl.DataFrame(batch, dict.fromkeys(self.names.values(), pl.String), orient="row")
        except RecursionError:
            raise InvalidInput(f"{self.name} nests deeper than {limits.RECORD_NESTING} levels.") from None
        except (ijson.JSONError, ValueError, ArithmeticError) as error:
            cause = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else str(error)
            cause = cause.splitlines()[0].rstrip(".")
            raise InvalidInput(f"{self.name} is cut short or is not valid JSON ({cause}): get a whole copy.") from None
