"""The places in other datasets' config.yml that name a dataset. They are edited as text, so that comments stay."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import yaml

from lakehouse_assets.errors import InvalidInput, LakeError
from lakehouse_assets.lake import layout, versions, yaml_text
from lakehouse_assets.lake.folder import DatasetFolder, LakeFolder

_LISTS = [("children",), ("datasets",), ("scopes",), ("analyze", "known_from")]
Edit = tuple[int, int, str]


def _lists(node: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[Any, Any]]:
    """The key and the value of each list of datasets."""
    for key, value in node.value if isinstance(node, yaml.MappingNode) and len(path) < 2 else []:
        if (inner := (*path, key.value)) in _LISTS and isinstance(value, yaml.SequenceNode):
            yield key, value
        yield from _lists(value, inner)


def _written(name: str) -> str:
    return name if yaml.safe_load(name) == name else json.dumps(name)


def _edits(text: str, old: str, new: str | None) -> Iterator[Edit]:
    for key, names in _lists(yaml.compose(text, yaml.SafeLoader)):
        named = [item for item in names.value if item.value == old]
        others = [str(item.value) for item in names.value if item.value != old]
        if new:
            yield from ((item.start_mark.index, item.end_mark.index, _written(new)) for item in named)
        elif others and not names.flow_style:
            for start in (item.start_mark.index for item in named):
                yield text.rfind("\n", 0, start) + 1, text.find("\n", start) + 1 or len(text), ""
        elif named:
            end = names if names.flow_style else names.value[-1]
            yield key.end_mark.index, end.end_mark.index, f": [{', '.join(map(_written, others))}]"


def _expected(data: dict[Any, Any], old: str, new: str | None) -> dict[Any, Any]:
    for *above, key in _LISTS:
        section = data.get(above[0]) if above else data
        if isinstance(section, dict) and isinstance(section.get(key), list):
            section[key] = [new if name == old else name for name in section[key] if new or name != old]
    return data


def _edited(dataset: DatasetFolder, content: bytes, old: str, new: str | None) -> bytes | None:
    expected = _expected(yaml_text.load(content, dataset.label, as_text=True), old, new)
    if expected == yaml_text.load(content, dataset.label, as_text=True):
        return None
    with suppress(LakeError, UnicodeError):
        text = content.decode()
        for start, end, replacement in sorted(set(_edits(text, old, new)), reverse=True):
            text = text[:start] + replacement + text[end:]
        if yaml_text.load(text.encode(), dataset.label, as_text=True) == expected:
            return text.encode()
    raise InvalidInput(f'{dataset.label} names "{old}" through an alias, so nothing was changed: write the list out.')


def planned(lake: LakeFolder, old: str, new: str | None) -> dict[str, bytes]:
    """By dataset, its config.yml with `new` in the place of `old`, or without that."""
    names = [name for name in lake.names() if name not in (old, new)]
    contents = lake.storage.map(lambda name: lake.storage.read(f"{name}/{layout.CONFIG}") or b"", names)
    found = {name: content for name, content in zip(names, contents, strict=True) if old.encode() in content}
    return {name: text for name, content in found.items() if (text := _edited(lake.dataset(name), content, old, new))}


def write(dataset: DatasetFolder, content: bytes) -> None:
    versions.snapshot(dataset.storage, layout.CONFIG, dataset.storage.read(layout.CONFIG) or b"")
    dataset.storage.write(layout.CONFIG, content)


def retitle(dataset: DatasetFolder, old: str) -> None:
    """A title that the user has not set is the folder's name."""
    content, default = dataset.storage.read(layout.CONFIG) or b"", f'title: "{old}"\n'.encode()
    if content.startswith(default):
        write(dataset, f'title: "{dataset.name}"\n'.encode() + content.removeprefix(default))
