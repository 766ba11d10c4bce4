"""What may be published, of metadata and of origins. Which ids may be is in resolver/private_ids.py."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from lakehouse_assets.lake import metadata_keys, names

EDIT = "edit"
"""The origin of every edit, whoever made it."""
# A password may hold a slash, and is then told from a port by the host before it.
_HOST_AND_PORT = r"(?:[^/\s:@]*@)?(?:localhost|[^/\s:@]*\.[^/\s:@]*):\d+(?:[/?#]|$)"
_LOGIN = re.compile(rf"(?<=://)(?:(?!{_HOST_AND_PORT})[^/\s:]+:[^\s@]*[^/\s@]@)?(?:[^/?#\s]*@)?")
_PARAMETER = r"(?<=[?&;#])(?:{})=[^&;#\s]*(?:&amp;|[&;])?"
# A short word must start a part of the name, or `monkey` would be a key.
_WORD_START = "(?-i:(?<![a-z])|(?=[A-Z]))|api|access|app|auth|private|secret"
_SHORT_WORDS = "key(?:_?id)?|pass|sig|auth"
_LONG_WORDS = "token|secret|passw(?:or)?d|pwd|signature|credentials?|sessionid|jwt"
_SECRET = re.compile(_PARAMETER.format(rf"[\w.-]*(?:(?:{_WORD_START})(?:{_SHORT_WORDS})|{_LONG_WORDS})\d?"), re.I)
_USER = re.compile(_PARAMETER.format("user(?:_?name)?|login|uid"), re.I)


def without_logins(text: str) -> str:
    """Each URL in the text without its user and password, and without the parameters that hold a key or a login."""

    def cleaned(url: re.Match[str]) -> str:
        bare = _LOGIN.sub("", url[0])
        if not _SECRET.search(bare):
            return bare
        return _USER.sub("", _SECRET.sub("", bare)).rstrip("?&;#").removesuffix("&amp")

    return re.sub(r"://\S*[^\s.,)\]>]", cleaned, text)


def _allowed(value: Any, keys: set[str], place: str, withheld: list[str]) -> Any:
    if isinstance(value, list):
        return [_allowed(item, keys, place, withheld) for item in value]
    if not isinstance(value, dict):
        return without_logins(value) if isinstance(value, str) else value
    withheld += [f"{place}.{key}" for key in value if key not in keys]
    return {key: _allowed(item, set(), f"{place}.{key}", withheld) for key, item in value.items() if key in keys}


def metadata(given: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """What an index may take from a config.yml, and the keys that stay in the lake."""
    withheld = [str(key) for key in given if key not in metadata_keys.KNOWN]
    kept = {
        key: _allowed(value, metadata_keys.NESTED.get(key, set()), key, withheld)
        for key, value in given.items()
        if key in metadata_keys.DESCRIPTIVE
    }
    return kept, list(dict.fromkeys(withheld))


def catalog_entry(index: Mapping[str, Any]) -> dict[str, Any]:
    """An index may be older than the allow-list, or another program's."""
    nested = metadata_keys.NESTED | {"resources": {"path", *metadata_keys.NESTED["resources"]}}
    return {
        key: value if key == "built_from" else _allowed(value, nested.get(key, set()), key, [])
        for key, value in index.items()
        if key in metadata_keys.KNOWN
    }


def origin(name: str) -> str:
    return EDIT if name.startswith(names.EDIT_PREFIX) else without_logins(name)


def previewed(rows: Iterable[Mapping[str, Any]], *columns: str) -> list[dict[str, Any]]:
    """Those that are about people, organisations and vehicles, and so not what a document says, nor its name."""
    from followthemoney import model

    shown = {name for name, schema in model.schemata.items() if schema.is_a("LegalEntity") or schema.is_a("Vehicle")}
    return [{column: row[column] for column in columns} for row in rows if row["schema"] in shown]
