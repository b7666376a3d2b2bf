"""Another tool's settings. Reads are recorded, so that the settings that were not used can be reported."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from slurm_tpu.config.fields import KeyPath, KeyProblem

_FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_EXPRESSION = re.compile(r"(?<!\\)\$\(|^\(\(")


class Settings:
    """A mapping of a Document. A value of the wrong type counts as not read. Sections share `notes`."""

    def __init__(
        self, data: object, notes: list[KeyProblem], path: KeyPath = (), inherited: Settings | None = None
    ) -> None:
        self.path, self._notes = path, notes
        self._data: dict[str | int, object] = dict(enumerate(data)) if isinstance(data, list) else {}
        self._data |= data if isinstance(data, dict) else {}
        self._inherited = inherited
        self._taken: set[str | int] = set()
        self._inner: dict[str | int, Settings] = {}

    def __contains__(self, key: str) -> bool:
        return key in self._data

    def names(self) -> list[str | int]:
        return list(self._data)

    def text(self, *keys: str | int) -> str | None:
        """The first of the keys that has a value; they are names for one setting."""
        for key in keys:
            value = self._data.get(key)
            if isinstance(value, str) and value and not _EXPRESSION.search(value):
                self._taken.add(key)
                return value
        if self._inherited and not any(self._data.get(key) for key in keys):
            return self._inherited.text(*keys)
        return None

    def number(self, key: str) -> int | None:
        text = self.text(key)
        if text and re.fullmatch(r"[0-9]{1,9}", text):
            return int(text)
        self._taken.discard(key)
        return None

    def flag(self, *keys: str) -> bool | None:
        flag = _FLAGS.get((self.text(*keys) or "").lower())
        if flag is None:
            self._taken -= set(keys)
        return flag

    def section(self, key: str | int, inherited: Settings | None = None) -> Settings:
        if self._inherited and key not in self._data:
            return self._inherited.section(key)
        if not isinstance(self._data.get(key), dict | list):
            return Settings(None, self._notes, (*self.path, key), inherited)
        if key not in self._inner:
            self._inner[key] = Settings(self._data[key], self._notes, (*self.path, key), inherited)
        return self._inner[key]

    def sections(self, key: str) -> list[Settings]:
        """The items of a list, or the values of a mapping."""
        outer = self.section(key)
        return [outer.section(name) for name in outer.names()]

    def texts(self, key: str) -> list[str]:
        return list(self.pairs(key).values())

    def pairs(self, key: str) -> dict[str, str]:
        inner = self.section(key)
        return {str(name): text for name in inner.names() if (text := inner.text(name))}

    def take(self, key: str) -> bool:
        """Marks the key as read, and says whether it is set."""
        self._taken.add(key)
        return key in self._data

    def dismiss(self) -> None:
        """Marks the whole section as read."""
        self._taken |= set(self._data)
        self._inner.clear()

    def note(self, message: str, *key: str) -> None:
        self._notes.append(KeyProblem((*self.path, *key), message))

    def untaken(self) -> Iterator[KeyProblem]:
        """Every setting that is left, except those that are empty."""
        for key, value in self._data.items():
            if key in self._inner:
                yield from self._inner[key].untaken()
            elif key not in self._taken and value:
                computed = isinstance(value, str) and _EXPRESSION.search(value)
                why = ": its value is computed at deployment; fill it in" if computed else ""
                yield KeyProblem((*self.path, key), f"not carried over{why}")


@dataclass
class Partition:
    name: str | None
    settings: Settings
    nodesets: list[str]


@dataclass
class Deployment:
    """What the two formats have in common."""

    cluster: str | None
    project: str | None
    nodesets: dict[str, Settings] = field(default_factory=dict)
    """The TPU nodesets, by the name that partitions use for them."""
    partitions: list[Partition] = field(default_factory=list)
    storage: list[Settings] = field(default_factory=list)
    """Mounts for every node."""
