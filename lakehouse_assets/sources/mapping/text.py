"""A mapping file as text and as YAML, which takes no followthemoney to read."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from banal import ensure_list, is_mapping, keys_values

from lakehouse_assets import limits
from lakehouse_assets.errors import NotFound
from lakehouse_assets.lake import yaml_text
from lakehouse_assets.lake.logins import without_logins


def file_name(address: str) -> str:
    return unquote(re.split(r"[/\\]", re.split(r"\?|#", address)[0].rstrip("/"))[-1])


def sections(data: dict[Any, Any], dataset: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each block that holds queries, with its key prefix."""
    own_name = data["name"] if isinstance(data.get("name"), str) else dataset
    yield own_name, data
    for key, section in data.items():
        if isinstance(section, dict) and key != "query":
            yield own_name if key == "transform" else str(key), section


def load(path: Path) -> bytes:
    """The text to store: without the logins of its addresses, which are never opened from there."""
    if not path.is_file():
        raise NotFound(f"The mapping {path.name} is not a file: check the path.")
    with path.open("rb") as stream:
        content = stream.read(limits.YAML_BYTES + 1)
    for _, section in sections(yaml_text.load(content, path.name, as_text=True), ""):
        for query in filter(is_mapping, keys_values(section, "queries", "query")):
            for address in (it for key in ("database", "csv_url", "csv_urls") for it in ensure_list(query.get(key))):
                content = content.replace(str(address).encode(), without_logins(str(address)).encode())
    return content
