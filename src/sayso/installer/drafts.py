"""Planned changes to files. Nothing is written until the person has agreed, and then each file in one step."""

import copy
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from sayso.config import file_writer
from sayso.config.client_files import Unreadable, decode, parse, read
from sayso.core.errors import InvalidInput
from sayso.core.jsontext import Object
from sayso.installer import json_editor, toml_editor


def is_structured(path: Path) -> bool:
    return path.suffix in (".json", ".toml")


def rewritten(path: Path, content: bytes | None, value: Object) -> bytes | None:
    """`content`, changed as little as it takes to hold `value`."""
    if value == parse(path, content):
        return content
    try:
        text = (toml_editor if path.suffix == ".toml" else json_editor).rewrite(decode(path, content), value)
    except InvalidInput as error:
        raise Unreadable(path, error) from None
    changed = file_writer.encoded_like(content, text)
    with suppress(Unreadable):
        if parse(path, changed) == value:
            return changed
    raise Unreadable(path, "its layout is one that Sayso cannot edit")


class Draft:
    """Change `value` for JSON and TOML, or `content` for any file."""

    def __init__(self, path: Path, owner: str) -> None:
        self.path = path
        self.owner = owner
        """Whose undo takes the change back."""
        self.before = self.content = read(path)
        self._read: Object = parse(path, self.before) if is_structured(path) else {}
        self.value = copy.deepcopy(self._read)

    @property
    def after(self) -> bytes | None:
        return self.content if self.value == self._read else rewritten(self.path, self.content, self.value)

    @property
    def is_changed(self) -> bool:
        return self.value != self._read or self.content != self.before

    def at(self, *keys: str) -> Any:
        value: Any = self.value
        for key in keys:
            value = value.get(key) if isinstance(value, dict) else None
        return value

    def container(self, keys: tuple[str, ...], empty: Any) -> Any:
        """What is at `keys`, or else `empty`, which is put there."""
        value: Any = self.value
        for depth, key in enumerate(keys, 1):
            wanted = empty if depth == len(keys) else {}
            if value.get(key) is None:
                value[key] = wanted
            if type(value := value[key]) is not type(wanted):
                raise Unreadable(self.path, f"{key} is not {'a list' if wanted == [] else 'an object'}")
        return value

    def check(self) -> None:
        file_writer.check_unchanged(self.path, self.before)

    def write(self, content: bytes | None) -> None:
        file_writer.write(self.path, self.before, content)


class Drafts:
    """One draft a file, by however many names it is reached."""

    def __init__(self) -> None:
        self._drafts: dict[str, Draft] = {}

    def of(self, path: Path, owner: str) -> Draft:
        key = os.path.realpath(path)
        if key not in self._drafts:
            self._drafts[key] = Draft(path, owner)
        return self._drafts[key]

    def changed(self) -> Iterator[Draft]:
        return (draft for draft in self._drafts.values() if draft.is_changed)
