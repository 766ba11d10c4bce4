"""Making extracted text plain, and putting several readings of it together."""

import re
import unicodedata

COLOUR_CODE = r"\x1b\[[0-?]*[ -/]*[@-~]"
_UNPRINTABLE = re.compile(f"{COLOUR_CODE}|[\x00-\x08\x0e-\x1f\ud800-\udfff\ufeff\ufffe\uffff]")
_HEADER_CODE = re.compile(r'&(&)|&"[^"]*"|&K\w{6}|&\d+|&[A-Z]')
_WORD = re.compile(r"\w+")
BREAK = "\ufffe"
"""Stands for a hyphen at the end of a line, with that line end."""
_BROKEN_WORD = re.compile(rf"(?<!\w)(?:(\w+) )?(\w+){BREAK}(\w+)")


def printable(text: str) -> str:
    """Text with plain line ends and composed accents, and without what UTF-8 or a CSV reader can't take."""
    return unicodedata.normalize("NFC", re.sub(r"\r+\n?", "\n", _UNPRINTABLE.sub("", text))).strip()


def with_new_lines(text: str, other: str) -> str:
    """`text`, and then each line of `other` that has a word which `text` lacks."""
    if not text.strip():
        return other
    known = set(_WORD.findall(text.lower()))
    new = [line for line in other.split("\n") if not known.issuperset(_WORD.findall(line.lower()))]
    return "\n".join([text, *new]).strip()


def mended(page: str) -> str:
    """Joins the words that were broken at a line end. Where the hyphen may be a name's, both readings are given."""
    if BREAK not in page:
        return page
    others = []

    def join(match: re.Match[str]) -> str:
        before, first, second = match.groups("")
        joined, hyphenated = first + second, f"{first}-{second}"
        if first.isalpha() and second[0].islower():
            word = joined
            others.extend([f"{before} {hyphenated}"] if before.istitle() and first.istitle() else [])
        else:
            word = hyphenated
            others.extend([f"{before} {joined}".strip()] if joined.isupper() and joined.isalpha() else [])
        return f"{before} {word}" if before else word

    return "\n".join([_BROKEN_WORD.sub(join, page).replace(BREAK, "-"), *others])


def without_header_codes(text: str) -> str:
    """The headers and footers of Excel have codes for fonts, places and page numbers."""
    return re.sub(r"(?m)^&.*", lambda line: _HEADER_CODE.sub(lambda code: code[1] or " ", line[0]), text)
