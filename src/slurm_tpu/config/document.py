"""A YAML file as mappings, lists and text, with the line of every key.

PyYAML's own loaders follow YAML 1.1, where `4:00` is 240, `010` is 8, `2.10` is 2.1 and `no` is false, and
they keep the last of two equal keys in silence. So only its parser is used, and every value stays text.
"""

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import yaml

from slurm_tpu.config.fields import KeyPath, KeyProblem
from slurm_tpu.core.errors import UsageError

LARGEST_FILE = 1024 * 1024
DEEPEST_NESTING = 32
MOST_VALUES = 200_000
MOST_TEXT = 8 * LARGEST_FILE
"""This and the number of values are counted with aliases expanded."""

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_NULLS = ("", "~", "null", "Null", "NULL")
_TAGS = ("str", "int", "float", "bool", "seq", "map")
_MERGE = "<<"
_ENCODINGS = (
    ((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE), "utf-32"),
    ((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE), "utf-16"),
)


@dataclass
class Document:
    data: object = None
    lines: dict[KeyPath, int] = field(default_factory=dict)
    errors: list[KeyProblem] = field(default_factory=list)
    """Those that did not stop the reading, such as a duplicate key."""

    def line(self, key: KeyPath) -> int:
        """Where the key is written, or else the nearest key above it."""
        while key and key not in self.lines:
            key = key[:-1]
        return self.lines.get(key, 1)


def read_bytes(path: Path) -> bytes:
    """The file's content, or enough of it to tell that it is too large."""
    try:
        with path.open("rb") as file:
            return file.read(LARGEST_FILE + 1)
    except OSError as error:
        raise UsageError(f"{path}: cannot read it: {error.strerror}") from None


def parse_document(content: bytes, name: str) -> Document:
    if len(content) > LARGEST_FILE:
        raise UsageError(f"{name}: is larger than {LARGEST_FILE >> 20} MiB, the limit; is it the right file?")
    try:
        return _Reader(_decoded(content)).read()
    except _Unreadable as error:
        raise UsageError(f"{name}:{error.line}: {error}") from None


class _Unreadable(Exception):
    def __init__(self, line: int, message: str) -> None:
        super().__init__(message)
        self.line = line


class _Node(NamedTuple):
    value: "str | list[_Node] | dict[str, _Node] | None"
    line: int


def _decoded(content: bytes) -> str:
    encoding = next((name for marks, name in _ENCODINGS if content.startswith(marks)), "utf-8-sig")
    if encoding == "utf-8-sig" and content[:2].count(0) == 1:
        encoding = "utf-16-be" if content[0] == 0 else "utf-16-le"
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise _Unreadable(line, "this is not UTF-8 text; save the file as UTF-8") from None
    if control := yaml.reader.Reader.NON_PRINTABLE.search(text):
        line = text.count("\n", 0, control.start()) + 1
        raise _Unreadable(line, f"there is a control character ({control[0]!r}); remove it")
    return text


class _Reader:
    def __init__(self, text: str) -> None:
        self._text = text
        self._events: Iterator[yaml.Event] = yaml.parse(text, _LOADER)
        self._anchors: dict[str, _Node] = {}
        self._document = Document()
        self._values = self._characters = 0

    def read(self) -> Document:
        starts = (event for event in self._events if isinstance(event, yaml.DocumentStartEvent))
        try:
            for _ in starts:
                root = self._node(next(self._events), ())
                if root.value is None:
                    continue
                if self._document.data is not None:
                    raise _Unreadable(root.line, "a second document begins here; remove the --- above it")
                self._document.data = self._expanded(root, ())
        except yaml.MarkedYAMLError as error:
            raise self._bad_syntax(error) from None
        return self._document

    def _node(self, event: yaml.Event, key: KeyPath) -> _Node:
        assert isinstance(event, yaml.NodeEvent) and event.start_mark
        line, tag = event.start_mark.line + 1, getattr(event, "tag", None)
        self._count(key, line)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise _Unreadable(line, f"*{event.anchor} needs a complete &{event.anchor} above it")
            return _Node(self._anchors[event.anchor].value, line)
        if tag and tag.removeprefix("tag:yaml.org,2002:") not in _TAGS:
            raise _Unreadable(line, f"the tag {tag} is not supported; write the value itself")
        if isinstance(event, yaml.ScalarEvent):
            node = _Node(None if event.value in _NULLS and not (event.style or tag) else event.value, line)
        elif isinstance(event, yaml.SequenceStartEvent):
            node = _Node([self._node(item, (*key, i)) for i, item in enumerate(self._until_end())], line)
        else:
            node = _Node(self._mapping(key), line)
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _until_end(self) -> Iterator[yaml.Event]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _mapping(self, key: KeyPath) -> dict[str, _Node]:
        own: dict[str, _Node] = {}
        merged: dict[str, _Node] = {}
        for event in self._until_end():
            name, line = self._node(event, (*key, "?"))
            if not isinstance(name, str):
                raise _Unreadable(line, "a key must be a word; quote a value that begins with { or [")
            node = _Node(self._node(next(self._events), (*key, name)).value, line)
            if name == _MERGE:
                self._merge(node, merged)
            elif name in own:
                message = f"is already set on line {own[name].line}; keep one"
                self._document.errors.append(KeyProblem((*key, name), message, line))
            else:
                own[name] = node
        return merged | own

    def _merge(self, node: _Node, into: dict[str, _Node]) -> None:
        for source in node.value if isinstance(node.value, list) else [node]:
            if not isinstance(source.value, dict):
                raise _Unreadable(node.line, "<< takes a mapping, such as *defaults, or a list of them")
            for name, value in source.value.items():
                self._count((), node.line)
                into.setdefault(name, value)

    def _expanded(self, node: _Node, key: KeyPath) -> object:
        value, self._document.lines[key] = node
        self._count(key, node.line, (len(value) if isinstance(value, str) else 0) + len(str(key[-1:])))
        if isinstance(value, dict):
            return {name: self._expanded(child, (*key, name)) for name, child in value.items()}
        if isinstance(value, list):
            return [self._expanded(child, (*key, index)) for index, child in enumerate(value)]
        return value

    def _count(self, key: KeyPath, line: int, characters: int = 0) -> None:
        """A value counts once when it is parsed or merged, and once more wherever it ends up."""
        self._values += 1
        self._characters += characters
        if len(key) > DEEPEST_NESTING:
            raise _Unreadable(line, f"this is nested over {DEEPEST_NESTING} levels deep, the limit")
        if self._values > 2 * MOST_VALUES or self._characters > MOST_TEXT:
            limit = f"{MOST_VALUES:,} keys and values or {MOST_TEXT >> 20} MiB"
            raise _Unreadable(line, f"with its aliases expanded, the file is over the limit of {limit}")

    def _bad_syntax(self, error: yaml.MarkedYAMLError) -> _Unreadable:
        index = error.problem_mark.line if error.problem_mark else 0
        written = "".join(self._text.splitlines()[index : index + 1])
        advice = "check the indentation, colons, quotes and brackets"
        if "\t" in written:
            advice = "indent with spaces, not tabs"
        elif written.startswith("```"):
            advice = "remove the lines of backticks"
        elif space := re.search("^[^#\n]*\N{NO-BREAK SPACE}", self._text, re.MULTILINE):
            line = self._text.count("\n", 0, space.start()) + 1
            advice = f"line {line} has a no-break space, so retype it"
        elif error.context_mark and error.context_mark.line < index:
            advice += f" from line {error.context_mark.line + 1} on"
        return _Unreadable(index + 1, f"this is not YAML ({error.problem}); {advice}")
