"""What may be published, of metadata and of origins. Which ids may be is in resolver/private_ids.py."""

from collections.abc import Iterable, Mapping
from typing import Any

from lakehouse_assets.lake import metadata_keys, names
from lakehouse_assets.lake.logins import without_logins

EDIT = "edit"
"""The origin of every edit, whoever made it."""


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
