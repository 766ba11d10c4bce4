"""The elements at one XPath of an XML file of any size. Names are matched without their namespaces.

The file is parsed piece by piece. A stylesheet takes the cells out of the records that are complete, which then go.
"""

import re
from collections.abc import Iterator
from copy import deepcopy
from typing import Any
from uuid import uuid4

import polars as pl
from lxml import etree
from lxml.builder import ElementMaker

from lakehouse_assets import limits, streams
from lakehouse_assets.errors import InvalidInput
from lakehouse_assets.readers.records import Records
from lakehouse_assets.readers.tables import APART

_PIECE_BYTES = 4 * limits.MB
_XSLT = "http://www.w3.org/1999/XSL/Transform"
_XSL = ElementMaker(namespace=_XSLT, nsmap={"xsl": _XSLT})
_SCHEMA = "http://www.w3.org/2001/XMLSchema"
_ROOT_NAMESPACE = re.compile(rb"""\A((?:[^<]*+<[?!][^>]*+>)*+[^<]*+<[^<>]*?)\sxmlns=("[^"]*"|'[^']*')""")
_QUOTED = r"""("[^"]*"|'[^']*')"""
_PREFIX = re.compile(rf"{_QUOTED}|(?<![\w:.-])[^\W\d][\w.-]*:(?!:)")
_STEP = re.compile(r"//?([\w.-]+|\*)((?:\[[^\[\]]*\])*)")
_NAMES = re.compile(r"[^\W\d][\w.-]*(/[^\W\d][\w.-]*)*")
_FAR = re.compile(r"(?:ancestor|preceding|following|parent)[\w-]*::|(?:^|[\s\[(|=,])/")


def _without_prefixes(path: str) -> str:
    return _PREFIX.sub(lambda found: found[1] or "", path.strip())


def _expression(column: str) -> str:
    """A plain name is an element's or an attribute's, and dots may stand for slashes, as in JSON."""
    if not _NAMES.fullmatch(path := _without_prefixes(column)):
        return path
    paths = dict.fromkeys([path, re.sub(r"\.(?=[^\W\d])", "/", path)])
    return "|".join(f"{each}|{re.sub(r'[^/]+$', lambda name: '@' + name[0], each)}" for each in paths)


def _unit(records: str, columns: list[str]) -> tuple[str, int] | None:
    """The name and least depth of the elements that are kept until they end, or None if that is the whole file."""
    steps = _STEP.findall(records)
    paths = [re.sub(_QUOTED, "", path) for path in (*columns, *(tests for _, tests in steps))]
    if _STEP.sub("", records) or any(map(_FAR.search, paths)):
        return None
    # The attributes of all that is still open are there anyway.
    ups = [re.sub(r"(\.\./)+@", "", path).count("..") for path in paths]
    depth = len(steps) - 1 - max(ups[: len(columns)])
    for number, ((_, tests), up) in enumerate(zip(steps, ups[len(columns) :], strict=True)):
        if tests:
            depth = min(depth, number - max(up, bool(re.search(r"\[\s*\d|position\(|last\(", tests))))
    return (steps[depth][0], depth) if depth >= 0 else None


def _stylesheet(*templates: Any, method: str) -> Any:
    sheet = _XSL.stylesheet(_XSL.output(method=method, encoding="utf-8"), *templates, version="1.0")
    return etree.XSLT(sheet, access_control=etree.XSLTAccessControl.DENY_ALL)


def _namespace_remover() -> Any:
    inner = _XSL("apply-templates", select="@*|node()")
    element = _XSL.template(_XSL.element(inner, name="{local-name()}"), match="*")
    attribute = _XSL.template(_XSL.attribute(_XSL("value-of", select="."), name="{local-name()}"), match="@*")
    return _stylesheet(element, attribute, method="xml")


def _local(element: Any) -> str:
    return str(element.tag).rpartition("}")[2]


def _finished(root: Any, unit: tuple[str, int] | None) -> Any:
    """A copy of the tree without the unit that may still be open, or None. The tree keeps only what is open."""
    spine = [root]
    while unit and (unit[0] not in ("*", _local(spine[-1])) or len(spine) <= unit[1]) and len(spine[-1]):
        spine.append(spine[-1][-1])
    if all(len(element) == 1 for element in spine[:-1]):
        return None
    end = copy = deepcopy(root)
    for element in spine[:-1]:
        del element[:-1]
        end = end[-1]
    end.getparent().remove(end)
    return copy


class XmlRecords(Records):
    def _extractor(self, records: str, columns: list[str], marks: list[str]) -> Any:
        def text(mark: str) -> Any:
            return _XSL.text(mark)

        def cell(path: str) -> Any:
            try:
                is_nodes = isinstance(etree.Element("any").xpath(path), list)
            except (etree.XPathError, ValueError) as error:
                raise InvalidInput(f'{self.name}: "{path}" is neither a name nor an XPath ({error}).') from None
            if not is_nodes:
                return _XSL("if", _XSL("value-of", select=path), text(marks[0]), test="true()")
            # The parts of an address, say, must not run together.
            parts = _XSL("for-each", _XSL("value-of", select="."), text(" "), select=".//text()[normalize-space()]")
            whole = _XSL.choose(
                _XSL.when(parts, test="* and not(text()[normalize-space()])"),
                _XSL.otherwise(_XSL("value-of", select=".")),
            )
            return _XSL("for-each", whole, text(marks[0]), select=path)

        cell(records)
        cells = [part for column in columns for part in (cell(column), text(marks[1]))]
        return _stylesheet(
            _XSL.template(_XSL("for-each", *cells, text(marks[2]), select=records), match="/"), method="text"
        )

    def _pieces(self) -> Iterator[bytes]:
        for number, block in enumerate(streams.of_file(self.path, self.name)):
            # Most files have only this one namespace, and taking namespaces off a tree is as slow as all the rest.
            block = block if number else _ROOT_NAMESPACE.sub(rb"\1", block.lstrip(b" \t\r\n"), count=1)
            yield from (block[start : start + _PIECE_BYTES] for start in range(0, len(block), _PIECE_BYTES))

    def _trees(self, unit: tuple[str, int] | None, has_namespaces: bool) -> Iterator[Any]:
        options = {"resolve_entities": "internal", "remove_comments": True, "remove_pis": True, "collect_ids": False}
        (opener := etree.XMLPullParser(["start"], **options)).feed(next(self._pieces(), b""))
        tags = [element.tag for _, element in opener.read_events()]
        self.fields = self.fields or [tag.rpartition("}")[2] for tag in tags[:1000]]
        parser, plain = etree.XMLPullParser(["start", "start-ns"], tag=tags[:1], **options), _namespace_remover()
        root, held, opener = None, 0, None
        for piece in self._pieces():
            parser.feed(piece)
            for event, element in parser.read_events():
                has_namespaces = has_namespaces or (event == "start-ns" and not element[1].startswith(_SCHEMA))
                root = element if root is None and event == "start" else root
            if root is not None and (tree := _finished(root, unit)) is not None:
                yield plain(tree).getroot() if has_namespaces else tree
                held = 0
            elif (held := held + len(piece)) > limits.RECORD_BYTES:
                raise self._too_large()
        tree = parser.close()
        yield plain(tree).getroot() if has_namespaces else tree

    def _frames(self) -> Iterator[pl.DataFrame]:
        records, columns = _without_prefixes(self.records), list(map(_expression, self.names))
        records = records if records.startswith(("/", "(")) else "//" + records.removeprefix("./").removeprefix("/")
        # XML can hold no control character, so what ends a value, a cell and a row is drawn by lot.
        marks, is_first = [chr(0xFDD0 + number) + uuid4().hex[:8] for number in range(3)], True
        try:
            extract = self._extractor(records, columns, marks)
            for tree in self._trees(_unit(records, columns), any(":" in path for path in (self.records, *self.names))):
                rows = pl.Series("row", str(extract(tree)).split(marks[2])[:-1], pl.String)
                if is_first and len(rows) and etree.iselement(first := tree.xpath(records)[0]):
                    self.fields, is_first = [*(f"@{name}" for name in first.attrib), *map(_local, first)], False
                cells = pl.col("cells").list
                yield (
                    rows.str.split(marks[1])
                    .to_frame("cells")
                    .select(
                        cells.get(place)
                        .replace("", None)
                        .str.strip_suffix(marks[0])
                        .str.replace_all(marks[0], APART, literal=True)
                        .alias(name)
                        for place, name in enumerate(self.names.values())
                    )
                )
        except etree.XMLSyntaxError as error:
            cause = str(error.msg).rstrip(". \n")
            raise InvalidInput(
                f"{self.name} is cut short or is not well-formed XML ({cause}): get a whole copy."
            ) from None
        except etree.XSLTError as error:
            raise InvalidInput(f"{self.name}: `records` or a column is no XPath to nodes ({error}).") from None
