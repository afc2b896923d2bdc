"""YAML as plain values: each key with its line, no key twice, and a limit on size."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

import yaml

from pcdet.config.layers import ConfigLayer, Key, dotted
from pcdet.config.spelling import folded
from pcdet.errors import UserError
from pcdet.files import read_text

MAX_CHARACTERS = 200_000
MAX_VALUES = 10_000
MAX_DEPTH = 20

# YAML allows tabs anywhere but in indentation. PyYAML allows none.
_GAP = re.compile(r"(?<=\S)[ \t]+|^[ \t]+(?=#|$)", re.MULTILINE)
_TABBED, _SPACED = re.compile(r"^\t+", re.MULTILINE), re.compile(r"^ +[^ #\n]", re.MULTILINE)
_TAG = "tag:yaml.org,2002:"
# YAML 1.2's readings, in effect. PyYAML's own take 1e-3 for text, 010 for eight and No for false.
_SCALARS = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?[0-9]+",
    "float": r"[-+]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?",
    "merge": r"<<",
}


class _Loader(yaml.SafeLoader):
    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}  # type: ignore[misc]
    depth = 0
    values = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        self.depth += 1
        self.values += 1
        _check_size(self.depth, self.values, self.peek_event().start_mark)
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node


class _Dumper(yaml.SafeDumper):
    def represent_list(self, data: Any) -> yaml.SequenceNode:
        flat = not any(isinstance(item, Mapping) for item in data)
        return self.represent_sequence(_TAG + "seq", data, flow_style=flat)


for _name, _pattern in _SCALARS.items():
    for _kind in (_Loader, _Dumper):
        _kind.add_implicit_resolver(_TAG + _name, re.compile(rf"(?:{_pattern})\Z"), None)
_Loader.add_constructor(_TAG + "int", lambda _, node: int(node.value))
_Dumper.add_representer(list, _Dumper.represent_list)


def _check_size(depth: int, values: int, mark: Any) -> None:
    if depth > MAX_DEPTH:
        raise yaml.MarkedYAMLError(problem=f"the settings nest more than {MAX_DEPTH} deep", problem_mark=mark)
    if values > MAX_VALUES:
        problem = f"there are more than {MAX_VALUES:,} values, counting each alias in full"
        raise yaml.MarkedYAMLError(problem=problem, problem_mark=mark)


def _index(node: yaml.Node, key: Key, lines: dict[Key, int]) -> None:
    """Note the line of every key below `node`. This follows aliases, so it meets their true size."""
    _check_size(len(key), len(lines), node.start_mark)
    children = []
    if isinstance(node, yaml.SequenceNode):
        children = [(str(position), item, item) for position, item in enumerate(node.value)]
    elif isinstance(node, yaml.MappingNode):
        for name, value in node.value:
            if not isinstance(name, yaml.ScalarNode):
                raise yaml.MarkedYAMLError(problem="a key must be a plain name", problem_mark=name.start_mark)
            if name.tag != _TAG + "merge":
                name.tag = _TAG + "str"
            children.append((name.value, name, value))
    siblings: dict[str, Key] = {}
    for name, start, value in children:
        child = (*key, name)
        if (first := siblings.setdefault(folded(name), child)) in lines:
            problem = f"'{dotted(child)}' is given twice, first on line {lines[first]}. Keep one"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=start.start_mark)
        lines[child] = start.start_mark.line + 1
        _index(value, child, lines)


def _without_tabs(text: str) -> str:
    """Tabs may indent, unless other lines are indented with spaces: then a tab's depth would be a guess."""
    text = _GAP.sub(lambda gap: " " * len(gap[0]), text)
    if _SPACED.search(text):
        return text
    return _TABBED.sub(lambda tabs: "  " * len(tabs[0]), text)


def parse_yaml(text: str, origin: str) -> tuple[Any, dict[Key, int]]:
    """The value that `text` spells, and the line of each key in it."""
    lines: dict[Key, int] = {}
    try:
        loader = _Loader(_without_tabs(text))
        if (node := loader.get_single_node()) is None:
            return None, lines
        _index(node, (), lines)
        return loader.construct_document(node), lines
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark and "\n" in text else ""
        cause = ", ".join(filter(None, [error.context, error.problem]))
        remedy = " Indent with spaces or with tabs, not with both." if "'\\t'" in cause else ""
        raise UserError(f"{origin}{line}: {cause}.{remedy}") from None
    except (yaml.YAMLError, ValueError, TypeError, LookupError, AttributeError) as error:
        # PyYAML lets the plain errors through where a value does not fit its tag, as in `!!int many`.
        raise UserError(f"{origin} is not valid YAML: {str(error).splitlines()[0]}.") from None


def read_layer(path: Path) -> ConfigLayer:
    settings, lines = parse_yaml(read_text(path, MAX_CHARACTERS), str(path))
    if not isinstance(settings, dict):
        raise UserError(f"{path} holds no settings. A config has lines of the form 'key: value'.")
    return ConfigLayer(settings, {(): str(path)} | {key: f"{path}, line {line}" for key, line in lines.items()})


def format_yaml(settings: Mapping[str, Any]) -> str:
    return yaml.dump(settings, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=120)
