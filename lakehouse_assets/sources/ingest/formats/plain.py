"""Plain text in any common encoding."""

import codecs
import html
import re

from lakehouse_assets import limits
from lakehouse_assets.readers.encodings import encoding_of, labelled_encoding
from lakehouse_assets.sources.ingest import kinds
from lakehouse_assets.sources.ingest.content import Unreadable
from lakehouse_assets.sources.ingest.reading import Reading
from lakehouse_assets.sources.ingest.text import COLOUR_CODE


def check_size(size: int) -> None:
    if size > limits.TEXT_BYTES:
        raise Unreadable(f"The file has more than {limits.TEXT_BYTES // limits.MB} MB of text: split it.")


def decoded(reading: Reading) -> str:
    check_size(reading.path.stat().st_size)
    data = reading.path.read_bytes()
    encoding = "utf-8" if reading.content.mime_type == kinds.SHEET else None
    if not encoding and not data.isascii() and not data.startswith(codecs.BOM_UTF8):
        encoding = labelled_encoding(data, reading.charset)
    encoding = encoding or encoding_of(re.sub(COLOUR_CODE.encode(), b"", data))
    if encoding is None:
        raise Unreadable("The file starts as text, but goes on as binary data.")
    reading.content.add(encoding=encoding)
    return re.sub(COLOUR_CODE, "", data.decode(encoding, errors="replace"))


def read(reading: Reading) -> None:
    """JSON and XML may write letters as numbers, by which no name would be found."""
    text = decoded(reading)
    if re.match(r"\s*[\[{]", text):
        text = re.sub(r"(?:\\u[0-9a-fA-F]{4})+", lambda run: _from_utf16(run[0]), text)
    elif re.match(r"\s*<", text):
        text = re.sub(r"&#?\w+;", lambda entity: html.unescape(entity[0]), text)
    reading.content.pages = [text]


def _from_utf16(escapes: str) -> str:
    return bytes.fromhex(escapes.replace("\\u", "")).decode("utf-16-be", errors="replace")
