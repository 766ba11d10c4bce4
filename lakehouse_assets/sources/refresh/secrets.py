"""Values from the environment: putting them into a source's settings, and keeping them out of messages and files."""

import mmap
import os
import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote, quote_plus, unquote

from lakehouse_assets.errors import InvalidInput
from lakehouse_assets.lake.logins import without_logins
from lakehouse_assets.progress import log
from lakehouse_assets.sources.refresh.declared import Source

_VARIABLE = re.compile(r"\$\{(\w+)\}")
_SECRET_NAME = re.compile(r"(KEY|TOKEN|SECRET|PASS(WORD|WD)?|AUTH|LOGIN|CREDENTIALS?|.PWD)(_|$)", re.I)
_PASSWORD = re.compile(r"://[^/:@]*:(.+)@|[?&]password=([^&]+)")
# No word or number of the data is like this by chance.
_UNMISTAKABLE = re.compile(r"[^/].{15,}|(?=.*\d)(?=.*[A-Za-z]).{8,}")
_PART = re.compile(r"(?<![^/=:])[^/?&#:@=]+=*(?![^/?&#@])")
_TOKEN = re.compile(r"(?=.*\d)[\w-]{16,}")


def expanded(text: str) -> str:
    def value(found: re.Match[str]) -> str:
        if not os.environ.get(found[1]):
            raise InvalidInput(f"The variable {found[1]} is not set: export it where this runs.")
        return os.environ[found[1]].strip("\r\n")

    return _VARIABLE.sub(value, text)


def _spellings(secret: str) -> set[str]:
    escaped = {repr(secret)[1:-1], secret.replace("/", "\\/")}
    return {secret, quote(secret), quote(secret, safe=""), quote_plus(secret), unquote(secret), *escaped} - {""}


def _keys(source: Source) -> Iterator[tuple[str, str]]:
    """The variables that hold a key, each with that key. It may follow a word such as Bearer, or be part of a URL."""
    url = source.url or ""
    in_url = set(_VARIABLE.findall(url))
    logins = in_url.union(*map(_VARIABLE.findall, source.headers.values())) - {*_VARIABLE.findall(without_logins(url))}
    for name in os.environ if source.python else {*logins, *in_url}:
        value = os.environ.get(name, "").strip()
        is_key = name in logins or _SECRET_NAME.search(name)
        found = [value, value.rpartition(" ")[2]] if is_key else []
        if name in in_url or "://" in value:
            bare, is_sent = without_logins(value), name in in_url
            found += (it for it in _PART.findall(value) if it not in bare or (is_sent and _TOKEN.fullmatch(it)))
        yield from ((name, key) for key in dict.fromkeys(found) if _UNMISTAKABLE.fullmatch(key))


def _possible(source: Source) -> Iterator[tuple[str, str]]:
    """Each with what stands in for it. A function may read any variable that is not too short or a path."""
    settings = [source.url or "", source.database or "", source.path or "", *source.headers.values()]
    named = {name for text in settings for name in _VARIABLE.findall(text)}
    for name, value in os.environ.items():
        is_read = source.python and len(value) >= 8 and not value.startswith("/")
        if is_read or (len(value) >= 3 and (name in named or _SECRET_NAME.search(name))):
            yield value.strip(), f"${{{name}}}"
            settings.append(value)
    yield from ((key, f"${{{name}}}") for name, key in _keys(source))
    passwords = (found[1] or found[2] for text in settings if (found := _PASSWORD.search(text)))
    yield from ((password, "***") for password in passwords if not _VARIABLE.search(password))


def hidden(message: str, source: Source) -> str:
    stand_ins = {spelling: stand_in for secret, stand_in in _possible(source) for spelling in _spellings(secret)}
    # A short one would otherwise garble the words that it is a part of.
    patterns = (
        re.escape(each) if len(each) > 7 else rf"(?<![^\W_]){re.escape(each)}(?![^\W_])"
        for each in sorted(stand_ins, key=len, reverse=True)
    )
    if pattern := "|".join(patterns):
        message = re.sub(pattern, lambda found: stand_ins[found[0]], message)
    return " ".join(without_logins(message).split())


def blot_out(path: Path, source: Source) -> None:
    """An API may repeat the key that it was asked with, and a crawler may put one into a URL that it yields."""
    for name, key in _keys(source) if path.stat().st_size else ():
        for spelling in _spellings(key):
            with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
                if content.find(sought := os.fsencode(spelling)) < 0:
                    continue
                log.warning("The source repeats the value of %s, which is stored as ${%s}.", name, name)
                path.unlink()
                with path.open("wb") as copy, memoryview(content) as view:
                    start = 0
                    while (end := content.find(sought, start)) >= 0:
                        copy.writelines([view[start:end], f"${{{name}}}".encode()])
                        start = end + len(sought)
                    copy.write(view[start:])
