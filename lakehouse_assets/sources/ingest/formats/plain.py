"""Plain text in any common encoding, and the text of HTML."""

import re
from pathlib import Path

import lxml.html

from lakehouse_assets import limits
from lakehouse_assets.readers.encodings import encoding_of
from lakehouse_assets.sources.ingest import kinds
from lakehouse_assets.sources.ingest.content import Content, Unreadable

TEXT_BYTES = 256 * limits.MB

_INLINE = {"a", "abbr", "b", "big", "em", "font", "i", "mark", "s", "small", "span", "strong", "sub", "sup", "u", "wbr"}


def from_html(markup: str) -> tuple[str, str]:
    """A page's title and visible text."""
    parser = lxml.html.HTMLParser(encoding="utf-8", remove_comments=True, remove_pis=True, huge_tree=True)
    root = lxml.html.etree.fromstring(re.sub(r"\s+", " ", markup).encode(errors="replace"), parser)
    if root is None:
        return "", ""
    title, parts = root.findtext(".//title") or "", []
    lxml.html.etree.strip_elements(root, "script", "style", "title", with_tail=False)
    for event, element in lxml.html.etree.iterwalk(root, events=("start", "end")):
        gap = "" if element.tag in _INLINE else "\t" if element.tag in ("td", "th") else "\n"
        parts += [gap, (element.text if event == "start" else element.tail) or ""]
    lines = (re.sub(r" *\t\s*", "\t", line.strip()) for line in "".join(parts).split("\n"))
    return title, "\n".join(filter(None, lines))


def read(path: Path, content: Content) -> None:
    if path.stat().st_size > TEXT_BYTES:
        raise Unreadable(f"The file has more than {TEXT_BYTES // limits.MB} MB of text: split it.")
    data = path.read_bytes()
    encoding = encoding_of(data)
    if encoding is None:
        raise Unreadable("The file starts as text, but goes on as binary data.")
    content.text = data.decode(encoding, errors="replace")
    content.properties["encoding"] = [encoding]
    if content.mime_type == kinds.HTML:
        title, content.text = from_html(content.text)
        content.properties["title"] = [title]
