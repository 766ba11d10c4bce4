"""JSON that is not one value to a line: an array, or objects that were pretty-printed."""

import codecs
import json
import re
from collections.abc import Iterator

import polars as pl

from lakehouse_assets import limits
from lakehouse_assets.errors import InvalidInput

_START = re.compile(rb"\s*(\[\s*[{\]]|\{[ \t\r]*\n\s*\"|\{[^\n]*[,{\[][ \t\r]*\n[ \t]+[\"{])")
_BETWEEN = re.compile(r"[\s,\[\]]*")


def is_spread(head: bytes) -> bool:
    return bool(_START.match(head[:100_000]))


def as_lines(content: Iterator[bytes], name: str) -> Iterator[pl.DataFrame]:
    """Each top-level object as if it stood on the line where it starts."""
    decoder = json.JSONDecoder(parse_int=str, parse_float=str)
    text, number, depth, problem = "", 1, 0, None
    for block in codecs.iterdecode(content, "utf-8", "surrogateescape"):
        text, position, found = text + block, 0, []
        while between := _BETWEEN.match(text, position):
            position, number = between.end(), number + between[0].count("\n")
            depth += between[0].count("[") - between[0].count("]")
            try:
                end = decoder.raw_decode(text, position)[1]
                found.append((number, text[position:end].encode().decode()))
            except json.JSONDecodeError as error:
                # The value may go on in the next block.
                problem = (number + text.count("\n", position, error.pos), error.msg)
                break
            except (RecursionError, UnicodeError):
                raise InvalidInput(f"{name}, line {number}: this nests too deeply or is not UTF-8.") from None
            position, number = end, number + text.count("\n", position, end)
        yield pl.DataFrame(found, {"line": pl.Int64, "text": pl.String}, orient="row").with_columns(is_text=True)
        text = text[position:]
        if len(text) > limits.LINE_BYTES:
            break
    if text or depth:
        line, cause = problem if text and problem else (number, "the array is never closed")
        raise InvalidInput(f"{name}, line {line}: this is not valid JSON ({cause}), so nothing was imported.")
