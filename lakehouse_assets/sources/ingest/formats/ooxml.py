"""Word, PowerPoint and Excel files of today. They are zip files of parts, and every part is visited.

No library that was tried gives them all: each knows a list of parts, and drops the others in silence.
"""

import html
import posixpath
import re
import zipfile
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import unquote

from lxml import etree

from lakehouse_assets.sources.ingest import formats, kinds
from lakehouse_assets.sources.ingest.formats import embedded, markup, plain
from lakehouse_assets.sources.ingest.formats.markup import Element, name_of
from lakehouse_assets.sources.ingest.reading import Reading, blocks
from lakehouse_assets.sources.ingest.text import with_new_lines, without_header_codes

# Styles, fonts, macros, previews, and what calamine reads.
_WITHOUT_TEXT = re.compile(
    r"\[content_types\]\.xml|(?:.*/)?(?:_rels|theme|fonts|printersettings|activex|_xmlsignatures)/.*|.*\.wdp"
    r"|xl/(?!embeddings/).*\.bin"
    r"|.*/(?:\w*styles?\w*|fonttable|numbering|websettings|calcchain|sharedstrings|itemprops|colors|layout)\d*\.xml"
    r"|docprops/thumbnail\.\w+|.*/(?:vba\w+|attachedtoolbars)\.\w+|.*/diagrams/drawing\d*\.xml"
)
_PICTURE = re.compile(r".*\.(?:png|jpe?g|jfif|gif|bmp|dib|tiff?|[ew]mf|svg|webp|pict?|eps|tmp)")
_LEADS_AWAY = ("slide", "slideLayout", "slideMaster", "notesMaster")
_LINES = ["text", "author", "v", "oddHeader", "oddFooter", "evenHeader", "evenFooter", "firstHeader", "firstFooter"]
_LINES += ["lpwstr", "Company", "Manager", "div", "formula1"]
_GAPS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-", "txbxContent": "\n"}
_ENDS = {"p", "comment", "si", "is"}
_ATTRIBUTES = dict.fromkeys(["docPr", "cNvPr"], ("descr", "title")) | dict.fromkeys(["listEntry", "docVar"], ("val",))
_ATTRIBUTES |= dict.fromkeys(["comment", "ins", "del", "moveTo"], ("author",)) | {"textpath": ("string",), "s": ("v",)}
_ATTRIBUTES |= {"cmAuthor": ("name",), "author": ("name",), "person": ("displayName", "author"), "sheet": ("name",)}
_ATTRIBUTES |= {"dataValidation": ("prompt",), "fldSimple": ("instr",), "hyperlink": ("tooltip",)}
_NOTES = {"footnoteReference": "footnote", "endnoteReference": "endnote", "commentReference": "comment"}
_LISTS_OF_NOTES = re.compile(r"word/(?:footnotes|endnotes|comments)\d*\.xml")
_PLACED = {"blip", "imagedata", "chart", "relIds", "hyperlink"}
_OTHERS = [
    "t",
    "delText",
    "instrText",
    "delInstrText",
    "fldChar",
    "tr",
    "tc",
    "lastRenderedPageBreak",
    "pageBreakBefore",
]
_TAGS = [f"{{*}}{name}" for name in {*_LINES, *_GAPS, *_ENDS, *_ATTRIBUTES, *_NOTES, *_PLACED, *_OTHERS}]
_CORE = {"title": "title", "creator": "author", "lastModifiedBy": "author", "subject": "summary"}
_CORE |= {"description": "summary", "keywords": "keywords", "category": "keywords", "created": "authoredAt"}
_CORE |= {"modified": "modifiedAt"}
_TARGET = re.compile(r'\b(?:HYPERLINK|INCLUDE[A-Z]+|LINK|MACROBUTTON) +(?![ \\])"?(.+?)"? *(?= \\|\n|$)')
_FORMULA = re.compile(rb"<f\b[^>]*>(?:([^<]*HYPERLINK[^<]*)</f>|([^<]*)</f>(?:<v ?/>|<v></v>|</c>))")
"""One that has a link, or whose result was never worked out."""
_MISPLACED = re.compile(rb'"inlineStr"[^>]*><v>([^<]+)</v>')
"""Text that some programs write where a number belongs, and calamine passes over."""
_CELLS_START, _CELLS_END = re.compile(rb"<(?:\w+:)?sheetData>"), re.compile(rb"</(?:\w+:)?sheetData>")


class _Link(NamedTuple):
    kind: str
    target: str
    is_external: bool


def _attributes(element: Element) -> dict[str, str]:
    return {key.rpartition("}")[2]: value for key, value in element.items()}


def _without_cells(content: Iterator[bytes], formulas: list[str]) -> bytes:
    """A sheet's cells may be gigabytes, and are calamine's to read."""
    head = b""
    while not (start := _CELLS_START.search(head)):
        if not (block := next(content, b"")):
            return head
        plain.check_size(len(head := head + block))
    head, window = head[: start.end()], head[start.end() :]
    while True:
        for formula in map(b"".join, _FORMULA.findall(window)):
            formulas += re.findall(r'"([^"]*\w[^"]*)"', html.unescape(formula.decode(errors="replace")))
        formulas += (html.unescape(text.decode(errors="replace")) for text in _MISPLACED.findall(window))
        if end := _CELLS_END.search(window):
            return head + window[end.start() :] + b"".join(content)
        if not (block := next(content, b"")):
            return head
        window = window[-2048:] + block


class _Package:
    def __init__(self, reading: Reading, package: zipfile.ZipFile) -> None:
        self.reading, self.package = reading, package
        self.parts = {it.filename.lower().replace("\\", "/"): it for it in package.infolist() if not it.is_dir()}
        self.left = {name: None for name in self.parts if not _WITHOUT_TEXT.fullmatch(name)}
        self.bodies: list[list[str]] = [[]]
        self.asides: list[list[str]] = [[]]
        """For each page, what stands beside its running text."""
        self.page = 0
        self.pictures: list[tuple[str, int]] = []
        self._notes: dict[tuple[str, str], tuple[str, Element]] = {}

    def parse(self, name: str) -> Element:
        with self.package.open(part := self.parts[name]) as stream:
            if name.startswith("xl/worksheets/"):
                return markup.parse_xml(_without_cells(blocks(stream), self.asides[self.page]))
            plain.check_size(part.file_size)
            # Excel leaves line breaks unclosed in these drawings.
            return markup.parse_xml(stream.read(), recover=name.endswith(".vml"))

    def links(self, name: str) -> dict[str, _Link]:
        folder, file = posixpath.split(name)
        found, listing = {}, posixpath.join(folder, "_rels", f"{file}.rels")
        for link in map(_attributes, self.parse(listing).iter("{*}Relationship") if listing in self.parts else []):
            target, is_external = link.get("Target", ""), link.get("TargetMode") == "External"
            inner = posixpath.normpath(posixpath.join("/", folder, unquote(target).replace("\\", "/"))).lstrip("/")
            kind = link.get("Type", "").rpartition("/")[2]
            found[link.get("Id", "")] = _Link(kind, unquote(target) if is_external else inner.lower(), is_external)
        return found

    def turn_page(self, *, even_if_empty: bool = True) -> None:
        if even_if_empty or "".join(self.bodies[-1]).strip():
            self.bodies.append([])
            self.asides.append([])
            self.page = len(self.bodies) - 1

    def follow(self, link: _Link) -> None:
        if link.is_external:
            self.asides[self.page].append(link.target.removeprefix("mailto:"))
        elif link.kind not in _LEADS_AWAY:
            self.visit(link.target)

    def aside(self, root: Element, links: dict[str, _Link]) -> None:
        self.walk(root, links, found := list[str]())
        self.asides[self.page].append("".join(found))

    def _turns(self, name: str, element: Element) -> None:
        """Word marks where pages began when it last laid them out, which may be just after a break that was typed."""
        if name == "br" and _attributes(element).get("type") == "page":
            self.turn_page()
        elif name == "lastRenderedPageBreak" or _attributes(element).get("val") not in ("0", "false"):
            self.turn_page(even_if_empty=False)

    def _refer(self, name: str, element: Element, links: dict[str, _Link]) -> None:
        attributes = _attributes(element)
        for value in filter(None, map(attributes.get, _ATTRIBUTES.get(name, ()))):
            self.asides[self.page] += _TARGET.findall(value) if name == "fldSimple" else [value]
        if note := self._notes.pop((_NOTES.get(name, ""), attributes.get("id", "")), None):
            self.aside(note[1], self.links(note[0]))
        for value in attributes.values() if name in _PLACED else []:
            if link := links.pop(value, None):
                self.follow(link)

    def walk(self, root: Element, links: dict[str, _Link], into: list[str] | None) -> None:
        """Without `into`, this is the running text, which may turn pages."""
        deleted, codes, has_turned, row_has_turned = list[str](), list[str](), False, False
        for event, element in etree.iterwalk(root, events=("start", "end"), tag=_TAGS):
            name, text = element.tag.rpartition("}")[2], self.bodies[-1] if into is None else into
            if event == "end":
                if name in _ENDS:
                    text.append("\n")
                    if deleted or codes:
                        self.asides[self.page] += ["".join(deleted), *_TARGET.findall("".join(codes))]
                        deleted, codes = [], []
                    section = element.find("{*}pPr/{*}sectPr") if into is None else None
                    if section is not None and "continuous" not in section.xpath("*[local-name()='type']/@*"):
                        self.turn_page(even_if_empty=False)
                # Each cell of a row that runs over two pages has the same mark.
                row_has_turned = (name == "tc" and (row_has_turned or has_turned)) or (row_has_turned and name != "tr")
            elif name == "t":
                text.append(element.text or "")
                deleted += [" "] if deleted else []
            elif name in ("delText", "instrText", "delInstrText", "fldChar"):
                (deleted if name == "delText" else codes).append(element.text or "\n")
            elif name in ("lastRenderedPageBreak", "pageBreakBefore") or (name == "br" and "page" in element.values()):
                if into is None and not row_has_turned:
                    self._turns(name, element)
                    has_turned = True
                elif name == "br":
                    text.append("\n")
            elif name in _GAPS:
                # With attributes, it only defines a tab stop.
                text.append("" if name == "tab" and element.attrib else _GAPS[name])
            elif name == "tr":
                has_turned = False
            elif name != "p":
                if name in _LINES:
                    said = "".join(element.itertext()) if name == "div" else element.text or ""
                    text.append(without_header_codes(said) + "\n")
                self._refer(name, element, links)

    def _xml(self, name: str, *, is_body: bool = False) -> None:
        root, links = self.parse(name), self.links(name)
        for fallback in list(root.iter("{*}Fallback")):
            # It says the same for older programs, unless the first choice is no text.
            if any(choice.find(".//{*}t") is not None for choice in fallback.itersiblings(preceding=True)):
                fallback.getparent().remove(fallback)
        if re.search("(?:slidelayouts|masters)/", name):
            # A template's placeholders only say "Click to edit".
            for shape in root.xpath("//*[local-name()='ph'][not(@type='ftr' or @type='hdr')]/../../.."):
                shape.clear()
        if name.startswith("customxml/"):
            self.asides[self.page].append(markup.flattened(root, ()))
        elif is_body:
            self.walk(root, links, None)
            self.page = 0 if name.startswith("word/") else self.page
        else:
            self.aside(root, links)
        for link in links.values():
            self.follow(link)

    def visit(self, name: str, *, is_body: bool = False) -> None:
        if self.left.pop(name, True):
            return
        with self.reading.part(f'The part "{self.parts[name].filename}"'):
            if name.endswith((".xml", ".vml")):
                self._xml(name, is_body=is_body)
            elif _PICTURE.fullmatch(name):
                self.pictures.append((name, self.page))
            else:
                part = self.parts[name]
                embedded.add(self.reading, posixpath.basename(part.filename), blocks(self.package.open(part)))

    def describe(self) -> None:
        if not self.left.pop("docprops/core.xml", True):
            with self.reading.part("The description"):
                for element in self.parse("docprops/core.xml"):
                    if prop := _CORE.get(name_of(element)):
                        self.reading.content.add(**{prop: element.text})

    def word(self) -> None:
        for name in list(filter(_LISTS_OF_NOTES.fullmatch, self.left)):
            with self.reading.part(f'The part "{name}"'):
                self._notes |= {(name_of(it), _attributes(it).get("id", "")): (name, it) for it in self.parse(name)}
            del self.left[name]
        self.visit(next(name for name in self.left if re.fullmatch(r"word/document\d*\.xml", name)), is_body=True)
        while self._notes:
            name, note = self._notes.pop(next(iter(self._notes)))
            self.aside(note, self.links(name))

    def slides(self) -> None:
        links = self.links("ppt/presentation.xml")
        listed = self.parse("ppt/presentation.xml").iterfind("{*}sldIdLst/{*}sldId")
        for number, slide in enumerate(links[id_] for it in listed for id_ in it.values() if id_ in links):
            if number:
                self.turn_page()
            self.visit(slide.target, is_body=True)
        self.page = 0

    def finish(self) -> None:
        for name in list(self.left):
            self.visit(name)
        for body, asides in zip(self.bodies, self.asides, strict=True):
            beside = "\n".join(dict.fromkeys(markup.tidied("\n".join(asides)).split("\n")))
            self.reading.content.pages.append(f"{markup.tidied(''.join(body))}\n{beside}")
        for name, page in self.pictures:
            with self.reading.part(label := f'The picture "{posixpath.basename(name)}"'):
                formats.pictures.add(self.reading, self.package.read(self.parts[name]), label, page)


def read(reading: Reading) -> None:
    content = reading.content
    with zipfile.ZipFile(reading.path) as opened:
        embedded.check_package(reading, opened)
        package, sheets = _Package(reading, opened), ""
        package.describe()
        with reading.part("The file"):
            if content.mime_type in (kinds.XLSX, kinds.XLSB):
                sheets = formats.sheets.add(reading)
            else:
                (package.word if content.mime_type == kinds.DOCX else package.slides)()
        package.finish()
    if content.mime_type == kinds.XLSB:
        content.pages[0] += "\n" + formats.tika.text_of(reading.path)
    if sheets:
        content.pages[0] = with_new_lines(sheets, content.pages[0])
