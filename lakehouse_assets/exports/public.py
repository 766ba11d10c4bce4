"""What may be published, of metadata and of origins. Which ids may be is in resolver/private_ids.py."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from lakehouse_assets.lake import metadata_keys, names

if TYPE_CHECKING:
    from lakehouse_assets.statements.snapshot import Section

EDIT = "edit"
"""The origin of every edit, whoever made it."""
_LOGIN = re.compile(r"(?<=://)[^/?#\s]*@|(?<=://)[^/\s:@]+:(?!\d+(?:[/?#]|$))[^\s@]*@")
_SECRET = re.compile(
    r"(?<=[?&])(?:[\w-]*[_-])?(?:(?:api|access)?(?:key|token)|secret|passw(?:or)?d|pwd|sig(?:nature)?|auth|credential)"
    r"=[^&#\s]*&?",
    re.IGNORECASE,
)


def without_logins(text: str) -> str:
    """Each URL in the text without its user and password, and without a key in its query."""

    def cleaned(url: re.Match[str]) -> str:
        bare = _LOGIN.sub("", url[0])
        return _SECRET.sub("", bare).rstrip("?&") if _SECRET.search(bare) else bare

    return re.sub(r"://\S+", cleaned, text)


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


def section(given: "Section") -> "Section":
    """With the origins that exports show."""
    from lakehouse_assets.statements.ranges import starts

    origins = given.rows.select("origin").filter(starts("origin"))["origin"].unique()
    if not (changed := {name: shown for name in origins if (shown := origin(name)) != name}):
        return given
    return replace(given, rows=given.rows.with_columns(given.rows["origin"].replace(changed)))
