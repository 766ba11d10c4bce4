"""Values from the environment: putting them into a source's settings, and keeping them out of every message."""

import os
import re
from collections.abc import Iterator
from urllib.parse import quote, quote_plus, unquote

from lakehouse_assets.errors import InvalidInput
from lakehouse_assets.lake.logins import without_logins
from lakehouse_assets.sources.refresh.declared import Source

_VARIABLE = re.compile(r"\$\{(\w+)\}")
_LIKELY = re.compile(r"KEY|TOKEN|SECRET|PASS|AUTH|LOGIN|CREDENTIAL|.PWD", re.I)
_PASSWORD = re.compile(r"://[^/:@]*:(.+)@|[?&]password=([^&]+)")


def expanded(text: str) -> str:
    def value(found: re.Match[str]) -> str:
        if not os.environ.get(found[1]):
            raise InvalidInput(f"The variable {found[1]} is not set: export it where this runs.")
        return os.environ[found[1]].strip("\r\n")

    return _VARIABLE.sub(value, text)


def _secrets(source: Source) -> Iterator[tuple[str, str]]:
    """A function may read any variable, so each counts that is not too short or a path."""
    settings = [source.url or "", source.database or "", source.path or "", *source.headers.values()]
    named = {name for text in settings for name in _VARIABLE.findall(text)}
    for name, value in os.environ.items():
        is_likely = name in named or _LIKELY.search(name)
        if len(value) >= 3 if is_likely else source.python and len(value) >= 8 and not value.startswith("/"):
            yield value.strip(), f"${{{name}}}"
            settings.append(value)
    passwords = (found[1] or found[2] for text in settings if (found := _PASSWORD.search(text)))
    yield from ((password, "***") for password in passwords if not _VARIABLE.search(password))


def hidden(message: str, source: Source) -> str:
    stand_ins = {
        spelling: stand_in
        for secret, stand_in in _secrets(source)
        for spelling in (
            secret,
            quote(secret),
            quote(secret, safe=""),
            quote_plus(secret),
            unquote(secret),
            repr(secret)[1:-1],
        )
        if spelling
    }
    # A short one would otherwise garble the words that it is a part of.
    patterns = (
        re.escape(it) if len(it) > 7 else rf"(?<![^\W_]){re.escape(it)}(?![^\W_])"
        for it in sorted(stand_ins, key=len, reverse=True)
    )
    if pattern := "|".join(patterns):
        message = re.sub(pattern, lambda found: stand_ins[found[0]], message)
    return " ".join(without_logins(message).split())
