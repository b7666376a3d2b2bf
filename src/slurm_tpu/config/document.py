"""A YAML file as mappings, lists and text, with the line of every key.

PyYAML's own loaders follow YAML 1.1, where `4:00` is 240, `010` is 8, `2.10` is 2.1 and `no` is false, and
they keep the last of two equal keys in silence. So it only composes nodes, and every value stays text.
"""

import json
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from slurm_tpu.config.fields import KeyPath, KeyProblem
from slurm_tpu.core.errors import UsageError

LARGEST_FILE = 1024 * 1024
MOST_VALUES = 200_000
"""With aliases expanded. A long text counts once for every 40 characters."""

_TAG = "tag:yaml.org,2002:"
_PLAIN_TAGS = ("str", "int", "float", "bool", "null", "timestamp", "value", "seq", "map")


@dataclass
class Document:
    data: object = None
    lines: dict[KeyPath, int] = field(default_factory=dict)
    errors: list[KeyProblem] = field(default_factory=list)
    """Those that did not stop the reading, such as a duplicate key."""

    def by_line(self, problems: list[KeyProblem]) -> list[tuple[int, KeyProblem]]:
        """Each problem with its line, in the order of the file."""
        return sorted(((it.line or self._line(it.key), it) for it in problems), key=lambda pair: pair[0])

    def _line(self, key: KeyPath) -> int:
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


def text_of(content: bytes) -> str:
    """For looking at a file that may not parse. YAML has the same encodings as JSON."""
    return content.decode(json.detect_encoding(content), errors="replace")


def parse_document(content: bytes, name: str) -> Document:
    if len(content) > LARGEST_FILE:
        raise UsageError(f"{name}: is larger than {LARGEST_FILE >> 20} MiB, the limit; is it the right file?")
    document = Document()
    try:
        for root in yaml.compose_all(content, _Loader):
            if root.tag != _TAG + "null":
                if document.data is not None:
                    raise _Unreadable(root, "a second document begins here; remove the --- above it")
                document.data = _Converter(document).convert(root, ())
    except _Unreadable as error:
        raise UsageError(f"{name}:{error}") from None
    except yaml.reader.ReaderError as error:
        line = text_of(content[: error.position]).count("\n") + 1
        raise UsageError(f"{name}:{line}: it is not plain text ({error.reason}); save it as UTF-8") from None
    except yaml.MarkedYAMLError as error:
        raise UsageError(f"{name}:{_bad_syntax(error, text_of(content))}") from None
    except RecursionError:
        raise UsageError(f"{name}:1: this is nested too deeply, or an alias contains itself") from None
    return document


class _Loader(yaml.composer.Composer, yaml.CSafeLoader):
    """libyaml's parser under the Python composer, since libyaml's own crashes on deep nesting."""

    def __init__(self, content: bytes) -> None:
        yaml.CSafeLoader.__init__(self, content)
        yaml.composer.Composer.__init__(self)

    def compose_node(self, parent: yaml.Node | None, index: yaml.Node | int | None) -> yaml.Node:
        # YAML lets an anchor be defined again, as happens when a pool is copied. PyYAML does not.
        event = self.peek_event()
        if isinstance(event, yaml.ScalarEvent | yaml.CollectionStartEvent) and event.anchor:
            self.anchors.pop(event.anchor, None)
        return super().compose_node(parent, index)


class _Unreadable(Exception):
    def __init__(self, node: yaml.Node, message: str) -> None:
        super().__init__(f"{node.start_mark.line + 1}: {message}")


class _Converter:
    def __init__(self, document: Document) -> None:
        self._document, self._values = document, 0
        self._entries: dict[yaml.Node, dict[str, tuple[yaml.Node, yaml.Node]]] = {}

    def convert(self, node: yaml.Node, key: KeyPath, written_at: yaml.Node | None = None) -> object:
        self._document.lines[key] = (written_at or node).start_mark.line + 1
        self._count(node, 1 + len(key) // 8 + sum(len(it.value) for it in (node, written_at) if it) // 40)
        if node.tag.removeprefix(_TAG) not in _PLAIN_TAGS:
            raise _Unreadable(node, f"the tag {node.tag} is not supported; write the value itself")
        if isinstance(node, yaml.MappingNode):
            entries = self._entries_of(node, key).items()
            return {name: self.convert(value, (*key, name), at) for name, (at, value) in entries}
        if isinstance(node, yaml.SequenceNode):
            return [self.convert(item, (*key, index)) for index, item in enumerate(node.value)]
        return None if node.tag == _TAG + "null" else node.value

    def _entries_of(self, node: yaml.Node, key: KeyPath) -> dict[str, tuple[yaml.Node, yaml.Node]]:
        """A mapping's own keys, over those that it merges with `<<`."""
        if not isinstance(node, yaml.MappingNode):
            raise _Unreadable(node, "<< takes a mapping, such as *defaults, or a list of them")
        if node not in self._entries:
            own: dict[str, tuple[yaml.Node, yaml.Node]] = {}
            merged = own.copy()
            for name, value in node.value:
                if not isinstance(name, yaml.ScalarNode):
                    raise _Unreadable(name, "a key must be a word; quote a value that begins with { or [")
                if name.value == "<<":
                    for source in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                        merged = self._entries_of(source, key) | merged
                        self._count(name, len(merged))
                elif (first := own.setdefault(name.value, (name, value))[0]) is not name:
                    message = f"is already set on line {first.start_mark.line + 1}; keep one"
                    line = name.start_mark.line + 1
                    self._document.errors.append(KeyProblem((*key, name.value), message, line))
            self._entries[node] = merged | own
        return self._entries[node]

    def _count(self, node: yaml.Node, values: int) -> None:
        self._values += values
        if self._values > MOST_VALUES:
            raise _Unreadable(node, f"with aliases expanded, it is over the limit of {MOST_VALUES:,} values")


def _bad_syntax(error: yaml.MarkedYAMLError, text: str) -> str:
    index = error.problem_mark.line if error.problem_mark else 0
    written = "".join(text.splitlines()[index : index + 1])
    advice = "check the indentation, colons, quotes and brackets"
    if "\t" in written:
        advice = "indent with spaces, not tabs"
    elif written.startswith("```"):
        advice = "remove the lines of backticks"
    elif "\N{NO-BREAK SPACE}" in text:
        advice = "the file has a no-break space, so retype this line and the one above"
    elif error.context_mark and error.context_mark.line < index:
        advice += f" from line {error.context_mark.line + 1} on"
    return f"{index + 1}: this is not YAML ({error.problem}); {advice}"
