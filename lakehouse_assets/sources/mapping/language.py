"""Reading a mapping file, and refusing what could only give a wrong or empty result."""

import codecs
import warnings
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from banal import as_bool, ensure_list, keys_values
from followthemoney import model
from followthemoney.exc import InvalidMapping
from followthemoney.mapping.entity import EntityMapping
from followthemoney.util import key_bytes

from lakehouse_assets.errors import InvalidInput
from lakehouse_assets.lake import yaml_text
from lakehouse_assets.lake.config import suggestion
from lakehouse_assets.readers.dates import SERIAL_FORMATS
from lakehouse_assets.readers.tables import Reading
from lakehouse_assets.sources.mapping.text import file_name, sections

_QUERY = {"entities", "filters", "filters_not", "csv_url", "csv_urls", "key_prefix"}
_SQL_QUERY = _QUERY | {"database", "table", "tables", "joins"}
_TABLE_QUERY = _QUERY | {"encoding", "sheet", "quotes", "records", "optional"}
_ENTITY = {"schema", "key", "keys", "key_literal", "key_separator", "id_column", "properties"}
_SOURCES = {"column", "columns", "literal", "literals", "template", "entity"}
_PROPERTY = _SOURCES | {"join", "split", "format", "fuzzy", "required", "decimal"}
_LISTS = {"key", "keys", "column", "columns", "literal", "literals", "csv_url", "csv_urls", "optional"}
_NESTED = {"table", "tables", "joins"}
_SECTIONS = {"entities", "filters", "filters_not", "properties"}


class EntityRule:
    """followthemoney's compiled mapping of one entity, with the options that are ours."""

    def __init__(self, compiled: EntityMapping, data: dict[str, Any], prefix: str) -> None:
        self.compiled = compiled
        self.seed = (key_bytes(prefix) + key_bytes(data.get("key_literal"))).decode()
        self.key_separator: str | None = data.get("key_separator")
        self.decimals = {name: rule["decimal"] for name, rule in data["properties"].items() if "decimal" in rule}


@dataclass
class MappingQuery:
    number: int
    key_prefix: str
    entities: list[EntityRule]
    """In an order in which each comes after those that it refers to."""
    filters: dict[str, list[str | None]]
    filters_not: dict[str, list[str | None]]
    reading: Reading
    optional: list[str]
    """The fields of XML or JSON that may be in no record."""
    files: list[str]
    """The names of the tables that it says it reads."""
    sql: dict[str, Any] | None
    """Its tables, joins and filters, if it reads a database. What is mapped is then the result, in `files`."""

    @property
    def columns(self) -> list[str]:
        used = {column for rule in self.entities for column in rule.compiled.refs}
        return sorted(used | self.filters.keys() | self.filters_not.keys())


def _is_text(value: Any, *, or_list: bool) -> bool:
    items = value if or_list and isinstance(value, list) else [value]
    return not any(isinstance(item, list | dict | set | bytes | tuple) for item in items)


def _section(data: Any, place: str, allowed: Collection[str]) -> dict[str, Any]:
    if not isinstance(data, dict):
        raise InvalidInput(f"{place} must be a block with keys out of: {', '.join(sorted(allowed))}.")
    for key, value in data.items():
        if key not in allowed:
            raise InvalidInput(f'{place}: there is no key "{key}"{suggestion(str(key), allowed)}.')
        is_block = not value or (isinstance(value, dict) and all(isinstance(name, str) for name in value))
        if key in _SECTIONS and not is_block:
            raise InvalidInput(f"{place}: `{key}` must be a block of names and their settings.")
        if key not in _SECTIONS | _NESTED and not _is_text(value, or_list=key in _LISTS):
            raise InvalidInput(f"{place}: `{key}` must be a text{' or a list of texts' if key in _LISTS else ''}.")
    for key in data:
        if f"{key}s" in data and key in _LISTS:
            raise InvalidInput(f"{place}: give `{key}` or `{key}s`, not both.")
    found = {key: value for key, value in data.items() if value is not None}
    return found | {
        key: [str(item) for item in ensure_list(found[key]) if item is not None] for key in found.keys() & _LISTS
    }


def _property(given: Any, place: str, kind: str) -> dict[str, Any]:
    data = _section(given, place, _PROPERTY)
    if not any(data.get(key) for key in _SOURCES):
        raise InvalidInput(f"{place} takes its value from nowhere: give `column`, `literal`, `template` or `entity`.")
    if data.get("split") == "" or data.get("decimal", ".") not in (".", ","):
        raise InvalidInput(f'{place}: `split` can\'t be empty, and `decimal` is "." or ",".')
    if kind == "date" and "format" in data and data["format"] not in SERIAL_FORMATS:
        try:
            datetime.strptime(f"{datetime.fromisoformat('2001-02-03T04:05:06Z'):{data['format']}}", data["format"])
            is_pattern = any(code in data["format"] for code in ("%Y", "%y", "%c", "%x", "%G"))
        except Exception:  # strptime lets errors of its regular expression through
            is_pattern = False
        if not is_pattern:
            raise InvalidInput(
                f'{place}: the format "{data["format"]}" is no date pattern: write one like "%d.%m.%Y", or excel.'
            )
    return data


def _entity(given: Any, place: str) -> dict[str, Any]:
    data = _section(given, place, _ENTITY)
    schema = model.get(str(data.get("schema")))
    if schema is None:
        name = str(data.get("schema", ""))
        raise InvalidInput(f'{place}: there is no schema "{name}"{suggestion(name, model.schemata)}.')
    properties = {}
    for name, rule in (data.get("properties") or {}).items():
        if (prop := schema.get(name)) is None:
            raise InvalidInput(f'{place}: {schema.name} has no property "{name}"{suggestion(name, schema.properties)}.')
        properties[name] = _property(rule, f"{place}.{name}", prop.type.name)
    return data | {"properties": properties}


def _sql(data: dict[str, Any], name: str) -> dict[str, Any]:
    tables = [{"table": it} if isinstance(it, str) else it for it in keys_values(data, "table", "tables")]
    joins = ensure_list(data.get("joins"))
    for items, needed, other, example in (
        (tables or [{}], {"table"}, {"alias"}, "tables: [{table: company, alias: c}]"),
        (joins, {"left", "right"}, set(), "joins: [{left: c.id, right: shares.owner}]"),
    ):
        for item in items:
            block = item if isinstance(item, dict) else {}
            if not needed <= block.keys() <= needed | other or not all(isinstance(it, str) for it in block.values()):
                raise InvalidInput(f"{name}: a query on a database is written like `{example}`.")
    return {"database": data.get("database"), "tables": tables, "joins": joins}


def _prefix(data: Any, default: str, name: str) -> str:
    """An empty `key_prefix` means none, as in investigraph."""
    prefix = data.get("key_prefix", default) if isinstance(data, dict) else default
    if not isinstance(prefix, str | None):
        raise InvalidInput(f"{name}: `key_prefix` must be a text.")
    return prefix or ""


def _query(data: Any, number: int, prefix: str, name: str) -> MappingQuery:
    is_sql = isinstance(data, dict) and bool(data.keys() & {"database", "table", "tables"})
    prefix = _prefix(data, prefix, name)
    data = _section(data, f"{name}, query", _SQL_QUERY if is_sql else _TABLE_QUERY)
    entities = {key: _entity(rule, f"{name}, {key}") for key, rule in (data.get("entities") or {}).items()}
    filters = [data.get(key) or {} for key in ("filters", "filters_not")]
    if not all(_is_text(value, or_list=True) for group in filters for value in group.values()):
        raise InvalidInput(f"{name}: a filter must be a text or a list of texts.")
    try:
        if "encoding" in data:
            b"".decode(codecs.lookup(str(data["encoding"])).name)
            "a".encode(data["encoding"])
        with warnings.catch_warnings(action="ignore"):
            # The address is never opened: a stored mapping reads its own blob.
            compiled = model.make_mapping({"entities": entities, "csv_url": "blob"}, key_prefix=prefix)
    except (InvalidMapping, LookupError, ValueError) as error:
        raise InvalidInput(f"{name}: {str(error).rstrip('.')}.") from None
    rules = [EntityRule(entity, entities[entity.name], prefix) for entity in compiled.entities]
    include, exclude = ({column: ensure_list(value) for column, value in group.items()} for group in filters)
    if is_sql:
        sql = _sql(data, name) | {"filters": filters[0], "filters_not": filters[1]}
        return MappingQuery(number, prefix, rules, {}, {}, Reading(), [], [f"query-{number}.parquet"], sql)
    quotes = as_bool(data.get("quotes"), default=True)
    reading = Reading(data.get("sheet"), data.get("records"), data.get("encoding"), quotes)
    files = [file_name(address) for address in keys_values(data, "csv_url", "csv_urls")]
    return MappingQuery(number, prefix, rules, include, exclude, reading, data.get("optional", []), files, None)


def parse(content: bytes, name: str, dataset: str) -> list[MappingQuery]:
    # followthemoney hashes `key_literal` as YAML types it, and the ids must be the same.
    data = yaml_text.load(content, name, as_text=True, typed=["key_literal"])
    queries: list[MappingQuery] = []
    for prefix, section in sections(data, dataset):
        if "include" in section:
            raise InvalidInput(f"{name}: a stored mapping can't `include` other files: put their text into it.")
        for query in keys_values(section, "queries", "query"):
            queries.append(_query(query, len(queries) + 1, _prefix(section, _prefix(data, prefix, name), name), name))
    if not queries:
        raise InvalidInput(f"{name} has no `queries`, neither at its top level nor under a name or `transform`.")
    if len({query.sql is None for query in queries}) > 1:
        raise InvalidInput(f"{name} has queries on a database and queries on files: give each kind its own mapping.")
    return queries
