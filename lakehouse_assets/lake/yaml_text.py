"""YAML that people wrote, read within limits and as plain data."""

from collections.abc import Collection
from typing import Any, ClassVar

import yaml

from lakehouse_assets import limits
from lakehouse_assets.errors import InvalidInput

_TYPED = ("null", "merge")


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        seen = set()
        for key, _ in node.value if isinstance(node, yaml.MappingNode) else []:
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                if key.value in seen:
                    raise yaml.MarkedYAMLError(problem=f'"{key.value}" is given twice', problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


class _TextLoader(_Loader):
    """Leaves scalars as typed: YAML would read Norway's `no` as false, and `010` as 8."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        first: [rule for rule in rules if rule[0].endswith(_TYPED)]
        for first, rules in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }


def _retype(node: yaml.Node, keys: Collection[str]) -> None:
    """Let the unquoted values of these keys be what plain YAML takes them for."""
    for item in node.value if isinstance(node, yaml.CollectionNode) else []:
        key, value = item if isinstance(node, yaml.MappingNode) else (None, item)
        if isinstance(value, yaml.ScalarNode) and value.style is None and key and str(key.value) in keys:
            value.tag = yaml.SafeLoader("").resolve(yaml.ScalarNode, value.value, (True, False))
        _retype(value, keys)


class _ConfigLoader(_Loader):
    """Reads numbers, `true` and `false`, and leaves dates and `no` as text."""

    def construct_flag(self, node: yaml.ScalarNode) -> Any:
        return {"true": True, "false": False}.get(node.value.lower(), node.value)


_ConfigLoader.add_constructor("tag:yaml.org,2002:bool", _ConfigLoader.construct_flag)
_ConfigLoader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)


def _check_size(content: bytes, name: str) -> None:
    if len(content) > limits.YAML_BYTES:
        raise InvalidInput(f"{name} is larger than the {limits.YAML_BYTES // limits.MB} MB that YAML may have.")
    nodes = 0
    anchors: dict[str | None, int] = {}
    opened: list[tuple[str | None, int]] = []
    for event in yaml.parse(content, yaml.SafeLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, nodes))
            anchors[event.anchor] = limits.YAML_NODES  # an alias inside its own anchor never ends
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = opened.pop()
            anchors[anchor] = nodes - start
        elif isinstance(event, yaml.ScalarEvent):
            event.value.encode()  # an escape can give half a character
        nodes += anchors.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if len(opened) > limits.YAML_NESTING or nodes > limits.YAML_NODES:
            raise InvalidInput(
                f"{name} nests deeper than {limits.YAML_NESTING} levels or expands to more than "
                f"{limits.YAML_NODES:,} values: simplify it."
            )


def load(content: bytes, name: str, *, as_text: bool = False, typed: Collection[str] = ()) -> dict[Any, Any]:
    try:
        _check_size(content, name)
        loader = (_TextLoader if as_text else _ConfigLoader)(content)
        if root := loader.get_single_node():
            _retype(root, typed)
        data = root and loader.construct_document(root)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InvalidInput(f"{name}{line}: this is not valid YAML: {error.problem}.") from None
    except (yaml.YAMLError, ValueError, KeyError, IndexError) as error:
        raise InvalidInput(f"{name} is not YAML in UTF-8: {str(error).splitlines()[0]}.") from None
    if data is not None and not isinstance(data, dict):
        raise InvalidInput(f"{name} must hold `key: value` lines at its top level.")
    return data or {}
