"""OpenDocument texts, slides, drawings and spreadsheets. Like Office's files, they are zip files of parts."""

import posixpath
import re
import zipfile
from functools import partial

from lxml import etree

from lakehouse_assets.sources.ingest import formats, kinds
from lakehouse_assets.sources.ingest.content import Unreadable
from lakehouse_assets.sources.ingest.formats import embedded, markup, plain
from lakehouse_assets.sources.ingest.formats.markup import PAGE_BREAK, Element, name_of
from lakehouse_assets.sources.ingest.reading import Reading, blocks
from lakehouse_assets.sources.ingest.text import with_new_lines

_WITHOUT_TEXT = re.compile(
    r"mimetype|(?:META-INF|Thumbnails|Configurations2|Basic|Dialogs|Fonts|ObjectReplacements)/.*|layout-cache"
    r"|.*(?:settings|meta)\.xml|.*\.(?:rdf|svm)"
)
_INLINE = {"span", "a", "bookmark", "bookmark-start", "bookmark-end", "soft-page-break", "s", "meta", "ruby-base"}
_INLINE |= {"change", "change-start", "change-end", "annotation-end", "reference-mark-start", "reference-mark-end"}
_HIDDEN = etree.XPath(
    "//*[local-name()='a']/@*[local-name()='href']"
    " | //@*[local-name()='string-value' or local-name()='current-value' or local-name()='label']"
)
_TEMPLATES = etree.XPath(
    "//*[local-name()='styles' or local-name()='automatic-styles' or local-name()='page-number']"
    " | //*[local-name()='master-page']//*[@*[local-name()='class'][.!='footer' and .!='header']]"
    " | //*[@*[local-name()='placeholder']='true']"
)
_PICTURE = re.compile("\ue000(.*?)\ue001")
"""Marks the place of a picture while the text is cut into pages."""
_META = {"title": "title", "initial-creator": "author", "creator": "author", "subject": "summary"}
_META |= {"description": "summary", "keyword": "keywords", "creation-date": "authoredAt", "date": "modifiedAt"}
_META |= {"generator": "generator"}


def _attribute(element: Element, name: str) -> str | None:
    return next((value for key, value in element.items() if key.endswith(f"}}{name}")), None)


def _starts_page(breaking: set[str | None], element: Element) -> bool:
    name = name_of(element)
    if name in ("p", "h", "table"):
        return _attribute(element, "style-name") in breaking
    return name in ("soft-page-break", "page")


def _pages(root: Element, mime_type: str) -> list[str]:
    styles = root.xpath("//*[@*[local-name()='break-before']='page']/parent::*[local-name()='style']")
    breaking = {_attribute(style, "name") for style in styles} - {None}
    hidden = [text for text in _HIDDEN(root) if not text.startswith("#")]
    # The styles of numbers have text of their own, and so have the placeholders of a template.
    for part in _TEMPLATES(root):
        part.clear(keep_tail=True)
    for note in list(root.iter("{*}annotation", "{*}note")):
        # So that it does not cut its sentence in two.
        note.addprevious(stand_in := root.makeelement("span"))
        stand_in.tail, note.tail = note.tail, None
        note.getparent().append(note)
    for space in root.iter("{*}s"):
        space.text = " "
    for link in root.xpath("//*[local-name()='image']/@*[local-name()='href']"):
        link.getparent().text = f"\ue000{link}\ue001"
    pages = markup.flattened(root, _INLINE, partial(_starts_page, breaking)).split(PAGE_BREAK)
    pages = pages[1:] if len(pages) > 1 and not pages[0].strip() else pages
    pages = [*pages[:-1], with_new_lines(pages[-1], "\n".join(hidden))]
    return ["\n".join(pages)] if mime_type == kinds.ODS else pages


def _parse(package: zipfile.ZipFile, name: str) -> Element:
    plain.check_size(package.getinfo(name).file_size)
    return markup.parse_xml(package.read(name))


def read(reading: Reading) -> None:
    content, placed = reading.content, dict[str, int]()
    with zipfile.ZipFile(reading.path) as package:
        embedded.check_package(reading, package)
        names = [part.filename for part in package.infolist() if not part.is_dir()]
        if "META-INF/manifest.xml" in names and b"encryption-data" in package.read("META-INF/manifest.xml"):
            raise Unreadable("The file is protected by a password, and there is no reader that can decrypt it.")
        with reading.part("The description"):
            for element in _parse(package, "meta.xml").iter() if "meta.xml" in names else []:
                if prop := _META.get(name_of(element)):
                    content.add(**{prop: element.text})
                elif name_of(element) == "user-defined" and _attribute(element, "name") != "AppVersion":
                    content.add(keywords=element.text)
        content.pages = [""]
        for name in sorted((name for name in names if name.endswith(".xml")), key=lambda name: name != "content.xml"):
            if not _WITHOUT_TEXT.fullmatch(name):
                with reading.part(f'The part "{name}"'):
                    pages = _pages(_parse(package, name), content.mime_type)
                    if name == "content.xml":
                        placed = {link: page for page, text in enumerate(pages) for link in _PICTURE.findall(text)}
                        content.pages = [markup.tidied(_PICTURE.sub("", text)) for text in pages]
                    else:
                        content.pages[0] = with_new_lines(content.pages[0], _PICTURE.sub("", "\n".join(pages)))
        for name in (name for name in names if not name.endswith(".xml") and not _WITHOUT_TEXT.fullmatch(name)):
            with reading.part(label := f'The part "{name}"'):
                if "Pictures/" in name and not name.endswith(".pdf"):
                    formats.pictures.add(reading, package.read(name), label, placed.get(name, 0))
                else:
                    embedded.add(reading, posixpath.basename(name), blocks(package.open(name)))
    if content.mime_type == kinds.ODS:
        content.pages[0] = with_new_lines(formats.sheets.add(reading), content.pages[0])
