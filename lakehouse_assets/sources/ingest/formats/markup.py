"""The text of HTML, with all that it only links to or hides, and the same HTML made safe to show."""

import base64
import binascii
import html
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from typing import Any

import nh3
from lxml import etree

from lakehouse_assets.sources.ingest import formats
from lakehouse_assets.sources.ingest.formats import plain
from lakehouse_assets.sources.ingest.reading import Reading

Element = Any
PAGE_BREAK = "\f"

_INLINE = {"a", "abbr", "b", "big", "cite", "code", "em", "font", "i", "ins", "mark", "s", "small", "span", "strong"}
_INLINE |= {"sub", "sup", "u", "wbr", "tspan", "bdi", "bdo", "label", "nobr", "q", "time", "tt", "strike", "kbd", "var"}
_ASIDES = etree.XPath("//@alt | //@title | //@href | //input/@value | //iframe/@src | //@srcdoc | //comment()")
_META = {"author": "author", "description": "summary", "keywords": "keywords", "generator": "generator"}
_META |= {"og:description": "summary", "date": "authoredAt", "article:published_time": "publishedAt"}
_INLINE_PICTURE = re.compile(r"data:image/[\w.+-]+;base64,([\w+/=\s]+)")
# A picture would be fetched from its host, which tells the sender that the mail was opened.
_CLEANER = nh3.Cleaner(tags=nh3.ALLOWED_TAGS - {"img", "area", "map"}, clean_content_tags={"script", "style", "title"})


def parse_xml(data: bytes, *, recover: bool = False) -> Element:
    """No entity is expanded, and nothing is fetched."""
    parser = etree.XMLParser(resolve_entities=False, no_network=True, huge_tree=True, remove_pis=True, recover=recover)
    return etree.fromstring(data or b"<empty/>", parser)


def name_of(element: Element) -> str:
    return element.tag.rpartition("}")[2] if isinstance(element.tag, str) else ""


def tidied(text: str) -> str:
    lines = (re.sub(r" *\t[ \t]*", "\t", line.strip(" \t")) for line in text.split("\n"))
    return "\n".join(filter(None, lines))


def flattened(
    root: Element, inline: Collection[str] = _INLINE, starts_page: Callable[[Element], bool] | None = None
) -> str:
    """Each element that is not `inline` is on a line of its own, and the cells of a row are on one."""
    parts = []
    for event, element in etree.iterwalk(root, events=("start", "end", "comment")):
        name = name_of(element)
        if event == "start" and starts_page and starts_page(element):
            parts.append(PAGE_BREAK)
        parts.append("" if name in inline or not name else "\t" if name in ("td", "th") else "\n")
        if (name or event != "start") and (text := element.text if event == "start" else element.tail):
            parts.append(re.sub(r"\s+", " ", text))
    return tidied("".join(parts))


def _asides(root: Element) -> Iterator[str]:
    for found in _ASIDES(root):
        text = " ".join((found if isinstance(found, str) else found.text or "").split())
        is_link = isinstance(found, str) and found.attrname == "href"  # type: ignore[attr-defined]
        if is_link and (name_of(found.getparent()) == "link" or text.startswith(("#", "javascript:", "data:"))):
            continue
        # Outlook shows what is in conditional comments, but Office also keeps its settings there.
        if text.startswith("[if") or getattr(found, "attrname", "") == "srcdoc":
            text = flattened(parse(re.sub(r"(?is)^\[if[^>]*>|<!\[endif\]$|<(xml|style|script)\b.*?</\1>", "", text)))
        if text and not text.startswith(("[endif", "<![", "?")):
            yield text.removeprefix("mailto:")


def parse(markup: str) -> Element:
    parser = etree.HTMLParser(encoding="utf-8", remove_pis=True, huge_tree=True)
    # The parser would drop what follows these.
    markup = re.sub(r"(?i)</(?:html|body)\s*>", "", markup)
    root = etree.fromstring(markup.encode(errors="replace"), parser)
    return etree.Element("html") if root is None else root


def text_of(root: Element, starts_page: Callable[[Element], bool] | None = None) -> str:
    """What shows, and then the targets of links, the comments and the descriptions of pictures."""
    etree.strip_elements(root, "script", "style", "title", with_tail=False)
    shown = flattened(root, starts_page=starts_page)
    words = set(shown.split())
    return "\n".join([shown, *(text for text in dict.fromkeys(_asides(root)) if text not in words)]).strip()


def add_inline_pictures(reading: Reading, markup: str) -> None:
    for number, found in enumerate(_INLINE_PICTURE.finditer(markup), 1):
        with reading.part(f"Picture {number}"), suppress(binascii.Error):
            formats.pictures.add(reading, base64.b64decode(found[1] + "=="), f"Picture {number}")


def sanitised(markup: str) -> str:
    return _CLEANER.clean(markup.encode(errors="replace").decode())


def from_text(text: str) -> str:
    return html.escape(text.strip()).replace("\n", "<br>")


def read(reading: Reading) -> None:
    content, markup = reading.content, plain.decoded(reading)
    root = parse(markup)
    content.add(title=" ".join((root.findtext(".//title") or "").split()), bodyHtml=sanitised(markup))
    for meta in root.iter("meta"):
        if prop := _META.get((meta.get("name") or meta.get("property") or "").lower()):
            content.add(**{prop: meta.get("content")})
    content.pages = [text_of(root)]
    add_inline_pictures(reading, markup)
