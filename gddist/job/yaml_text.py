"""YAML 1.2 to plain data and back, with the line of each key."""

import io
import re
from dataclasses import dataclass, field
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, SequenceNode
from ruamel.yaml.representer import SafeRepresenter

from gddist.core import limits
from gddist.core.errors import InvalidInput

Key = tuple[str, ...]

_NAME_KEYS = {"name", "target", "features", "exclude", "categorical", "interactions", "weight", "offset", "exposure"}
_NAME_KEYS |= {"group", "output"}
_COMPARING_KEYS = {"filter", "where", "positive"}
_PLAIN = re.compile(r"(?!(true|false|null|yes|no|on|off)$)([^\W\d]|\.*/)[\w./=-]*( [\w./=-]+)*", re.IGNORECASE)
_HINTS = {
    "'\\t'": "Indent with spaces, not tabs.",
    "'`'": "Remove the Markdown fence.",
    "alias": "Put a pattern that starts with * in quotes.",
    "escape": "Put a Windows path in single quotes.",
    "'>'": "Put an operator in quotes.",
    "tag '!": "Put an operator in quotes.",
}


@dataclass
class Document:
    source: str
    value: Any = None
    lines: dict[Key, int] = field(default_factory=dict)


class _Reader:
    def __init__(self, document: Document) -> None:
        self.document = document
        self.yaml = YAML(typ="safe", pure=True)
        self.values = 0

    def refuse(self, node: Any, problem: str) -> InvalidInput:
        return InvalidInput(f"{self.document.source}, line {node.start_mark.line + 1}: {problem}")

    def read(self, node: Any, key: Key) -> Any:
        self.values += 1
        if len(key) > limits.JOB_DEPTH:
            raise self.refuse(node, f"nested more than {limits.JOB_DEPTH} deep, which no setting needs.")
        if self.values > limits.JOB_VALUES:
            raise self.refuse(node, f"more than {limits.JOB_VALUES:,} values. Name features by pattern, such as x*.")
        self.document.lines.setdefault(key, node.start_mark.line + 1)
        if isinstance(node, MappingNode):
            return self.mapping(node, key)
        if isinstance(node, SequenceNode):
            return [self.read(item, (*key, str(n))) for n, item in enumerate(node.value)]
        return self.scalar(node, key)

    def mapping(self, node: Any, key: Key) -> dict[str, Any]:
        result: dict[str, Any] = {}
        for name_node, value_node in node.value:
            if not isinstance(name := name_node.value, str):
                raise self.refuse(name_node, "a key should be plain text. Is a {{ template }} left unfilled?")
            if name in result:
                first = self.document.lines[*key, name]
                raise self.refuse(name_node, f"{'.'.join((*key, name))} is repeated from line {first}. Keep one.")
            self.document.lines[*key, name] = name_node.start_mark.line + 1
            result[name] = self.read(value_node, (*key, name))
        return result

    def scalar(self, node: Any, key: Key) -> Any:
        # A name is kept as typed: as numbers, 007 and 1.10 would name other columns.
        words = [part for part in key if not part.isdigit()]
        is_name = bool(words) and words[-1] in _NAME_KEYS and words[-2:-1] not in (["hash"], ["bins"])
        if (is_name or key == ("data", "path")) and not node.tag.endswith(":null"):
            return node.value
        try:
            value = self.yaml.constructor.construct_object(node)
        except ValueError as error:
            raise self.refuse(node, f"{node.value}: {error}. If it is text, put it in quotes.") from None
        # So is a value to compare with: only its column's type can tell whether 007 is text or a number.
        compared = bool(words) and words[-1] in _COMPARING_KEYS and value is not None
        return node.value if compared and str(value).lower() != node.value else value


def parse(text: bytes | str, source: str, key: Key = ()) -> Document:
    """`key` is where in a job the text belongs."""
    document = Document(source)
    reader = _Reader(document)
    try:
        node = reader.yaml.compose(text)
        document.value = None if node is None else reader.read(node, key)
    except MarkedYAMLError as error:
        mark, problem = error.problem_mark or error.context_mark, " ".join(filter(None, [error.context, error.problem]))
        hint = next((hint for sign, hint in _HINTS.items() if sign in problem), "")
        if "\N{NO-BREAK SPACE}" in (text if isinstance(text, str) else text.decode(errors="replace")):
            hint = "The text has a no-break space, as pasted text often does. Retype it as a plain space."
        raise InvalidInput(f"{source}, line {mark.line + 1}: not valid YAML: {problem}. {hint}".rstrip()) from None
    except YAMLError:
        raise InvalidInput(f"{source} is not UTF-8 text. Save it as UTF-8.") from None
    except RecursionError:
        raise InvalidInput(f"{source} is nested more than {limits.JOB_DEPTH} deep, which no setting needs.") from None
    return document


class _Writer(SafeRepresenter):
    def represent_scalar(self, tag: Any, value: Any, style: Any = None, anchor: Any = None) -> Any:
        # Outside double quotes, some of Unicode's line breaks would be read back as spaces.
        return super().represent_scalar(tag, value, style if value.isprintable() else '"', anchor)


def dump(value: Any) -> str:
    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.Representer = _Writer
    yaml.default_flow_style = False
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.width = 4096
    yaml.dump(value, text)
    return text.getvalue()


def inline(text: str) -> str:
    """`text` on one printable line, which any YAML reader gives back as that text: as a key, a value or an item."""
    if _PLAIN.fullmatch(text):
        return text
    escaped = (c if c.isprintable() and c != "\\" else c.encode("unicode_escape").decode() for c in text)
    return '"' + "".join(escaped).replace('"', '\\"') + '"'
