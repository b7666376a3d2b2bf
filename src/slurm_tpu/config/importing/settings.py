"""Another tool's settings. Reads are recorded, so that the settings that were not used can be reported."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from slurm_tpu.config.document import Document
from slurm_tpu.config.fields import KeyPath, KeyProblem
from slurm_tpu.core.text import printable

_FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_EXPRESSION = re.compile(r"(?<!\\)\$\(|^\s*\(\(")


@dataclass
class Source:
    """One file that is converted, and what there is to say about it."""

    name: str
    document: Document
    notes: list[KeyProblem] = field(default_factory=list)
    to_dos: list[KeyProblem] = field(default_factory=list)
    """Where the new config could mean something else. It is not valid until a person has settled them."""

    def placed(self, problems: list[KeyProblem]) -> list[str]:
        by_line = self.document.by_line(list(dict.fromkeys(problems)))
        return [printable(f"{self.name}:{line}: {problem}") for line, problem in by_line]


class Settings:
    """A mapping of a Document. A value that is asked for and cannot be read is a to-do, never a default."""

    def __init__(self, data: object, source: Source, path: KeyPath = ()) -> None:
        self.path, self.source = path, source
        self._data: dict[str | int, object] = dict(enumerate(data)) if isinstance(data, list) else {}
        self._data |= data if isinstance(data, dict) else {}
        self._inherited: dict[str | int, Settings] = {}
        self._taken: set[str | int] = set()
        self._inner: dict[str | int, Settings] = {}

    def inherit(self, outer: Settings, keys: Collection[str]) -> None:
        """Those of the keys that are not written here are read from `outer`."""
        self._inherited = {key: outer for key in keys if key not in self._data}

    def raw(self, key: str | int) -> object:
        return self._owner(key)._data.get(key)

    def has(self, key: str) -> bool:
        """Whether the key has a value, even one that cannot be read."""
        return self.raw(key) not in (None, "")

    def names(self) -> list[str | int]:
        return list(self._data)

    def text(self, *keys: str | int) -> str | None:
        """The first of the keys that has a value; they are names for one setting."""
        for key in keys:
            if (value := self.raw(key)) in (None, "", [], {}):
                continue
            if isinstance(value, str) and not _EXPRESSION.search(value):
                self._owner(key)._taken.add(key)
                return value.replace("\\$(", "$(")
            self._cannot_read(key, "a single value")
            break
        return None

    def number(self, key: str) -> int | None:
        if (text := self.text(key)) is None:
            return None
        if re.fullmatch(r"[0-9]{1,9}", text):
            return int(text)
        self._cannot_read(key, "a whole number")
        return None

    def flag(self, key: str) -> bool | None:
        if (text := self.text(key)) is None:
            return None
        if text.lower() not in _FLAGS:
            self._cannot_read(key, "true or false")
        return _FLAGS.get(text.lower())

    def section(self, key: str | int) -> Settings:
        owner, value = self._owner(key), self.raw(key)
        if key not in owner._inner:
            if value and not isinstance(value, dict | list):
                self._cannot_read(key, "a list or a mapping")
            owner._inner[key] = Settings(value, self.source, (*owner.path, key))
        return owner._inner[key]

    def sections(self, key: str) -> list[Settings]:
        """The items of a list, or the values of a mapping."""
        outer = self.section(key)
        return [outer.section(name) for name in outer.names()]

    def texts(self, key: str) -> list[str]:
        return list(filter(None, self.pairs(key).values()))

    def pairs(self, key: str) -> dict[str, str]:
        inner = self.section(key)
        texts = {name: inner.text(name) for name in inner.names()}
        return {str(name): text or "" for name, text in texts.items() if text or inner.raw(name) == ""}

    def take(self, key: str) -> bool:
        """Marks the key as read, and says whether it is set to more than nothing or false."""
        self._taken.add(key)
        value = self.raw(key)
        return bool(value) and value != "null" and _FLAGS.get(str(value).lower(), True)

    def dismiss(self) -> None:
        """Marks the whole section as read."""
        self._taken |= set(self._data)
        self._inner.clear()

    def note(self, message: str, key: str | int | None = None) -> None:
        self.source.notes.append(self._problem(message, key))

    def to_do(self, message: str, key: str | int | None = None) -> None:
        self.source.to_dos.append(self._problem(message, key))

    def untaken(self) -> Iterator[KeyProblem]:
        """Every setting that is left, except those that are empty."""
        for key, value in self._data.items():
            if key in self._inner:
                yield from self._inner[key].untaken()
            elif key not in self._taken and value:
                yield KeyProblem((*self.path, key), "not carried over")

    def _owner(self, key: str | int) -> Settings:
        outer = self._inherited.get(key)
        return outer if outer and key in outer._data else self

    def _problem(self, message: str, key: str | int | None) -> KeyProblem:
        return KeyProblem(self.path if key is None else (*self._owner(key).path, key), message)

    def _cannot_read(self, key: str | int, expected: str) -> None:
        self._owner(key)._taken.add(key)
        value = self.raw(key)
        computed = isinstance(value, str) and _EXPRESSION.search(value)
        why = "its value is computed at deployment" if computed else f"it is not {expected}"
        self.to_do(f"not carried over: {why}; fill it in", key)


@dataclass
class Nodeset:
    settings: Settings
    on_compute: bool
    """Whether it has a machine type. The other kind is made by the TPU API, and has other settings."""
    defaults: dict[str, str] = field(default_factory=dict)
    """What the other tool takes for settings that are not written."""
    labels: dict[str, str] = field(default_factory=dict)
    """Those of the whole deployment, which its own are added to."""


@dataclass
class Partition:
    name: str | None
    settings: Settings
    nodesets: list[str]
    exclusive: bool = False
    """Whether its nodes were deleted after each job."""


@dataclass
class Deployment:
    """What the two formats have in common."""

    cluster: str | None
    project: str | None
    nodesets: dict[str, Nodeset] = field(default_factory=dict)
    """The TPU nodesets, by the name that partitions use for them."""
    partitions: list[Partition] = field(default_factory=list)
    storage: list[Settings] = field(default_factory=list)
    """Mounts for every node."""

    def add_nodeset(self, name: str, nodeset: Nodeset) -> None:
        if self.nodesets.setdefault(name, nodeset) is not nodeset:
            nodeset.settings.dismiss()
            nodeset.settings.to_do(f"not carried over: another nodeset is called {name} too")
        elif (project := nodeset.settings.text("project_id")) not in (None, self.project):
            nodeset.settings.to_do(f"is {project}, and a config has one project for all pools", "project_id")

    def add_partition(self, partition: Partition, written: Settings) -> None:
        if any(name in self.nodesets for name in partition.nodesets):
            self.partitions.append(partition)
        else:
            leave_out(written, f"partition {partition.name} has no TPUs")


def leave_out(settings: Settings, why: str) -> None:
    settings.dismiss()
    settings.note(f"not carried over: {why}")


def has_tpus(nodeset: Settings) -> bool:
    return bool(re.match(r"ct[0-9]|tpu[0-9]", nodeset.text("machine_type") or ""))
