"""SAYSO_HOME: where a service keeps its state, and how local commands find that service."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from sayso.core import jsontext
from sayso.core.errors import InvalidInput, Unavailable

PASS_PREFIX = "sayso_home_"


class Address(NamedTuple):
    """Where the home's service listens, or listened last."""

    url: str
    port: int
    secret: str
    """Lets a client tell its service from a stranger on the same port. It grants nothing."""

    def proof(self, challenge: str) -> str:
        return hashlib.sha256(f"{self.secret}:{challenge}".encode()).hexdigest()


class Home:
    def __init__(self, path: Path, database_url: str | None = None) -> None:
        self.path = path
        self.database_url = database_url
        """PostgreSQL, in place of the file `database`."""
        self.postgres_note = path / "postgres.txt"
        self.database = path / "sayso.db"
        self.store_note = path / "store.json"
        self.policy = path / "policy.yaml"
        self.config = path / "config.yaml"
        self.service_log = path / "service.log"
        self.service_lock = path / "service.lock"
        self.start_lock = path / "start.lock"
        self._address = path / "service.json"

    @classmethod
    def at(cls, path: str | None, database_url: str | None = None) -> "Home":
        if path is None:
            import platformdirs

            path = platformdirs.user_data_dir("sayso", appauthor=False)
        return cls(Path(path).expanduser().absolute(), database_url)

    @property
    def is_default(self) -> bool:
        return self.path == Home.at(None).path

    @property
    def uses_postgres(self) -> bool:
        return self.database_url is not None or self.postgres_note.exists()

    def note_postgres(self, name: str) -> None:
        """So that a start without SAYSO_DATABASE_URL cannot begin a second store, with no rules in force."""
        self.write(self.postgres_note, f"This home's store is {name}\n")

    @contextmanager
    def writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise Unavailable(
                f"Cannot write to {self.path}: {error.strerror or error}. "
                "Fix that, or set SAYSO_HOME to a folder that you can write to."
            ) from None

    def prepare(self) -> None:
        with self.writing():
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not os.access(self.path, os.W_OK):
                raise PermissionError("Permission denied")

    def write(self, file: Path, text: str) -> None:
        """Replace `file` in one step, readable by this account alone."""
        draft = file.with_name(f"{file.name}.{os.urandom(4).hex()}")
        with self.writing():
            file.parent.mkdir(mode=0o700, exist_ok=True)
            try:
                draft.touch(mode=0o600)
                draft.write_text(text, encoding="utf-8")
                draft.replace(file)
            finally:
                draft.unlink(missing_ok=True)

    def address(self) -> Address | None:
        try:
            return Address(**jsontext.parse(self._address.read_bytes()))
        except (OSError, InvalidInput, TypeError):
            return None

    def publish(self, address: Address) -> None:
        self.write(self._address, jsontext.dump(address._asdict()).decode())

    def agent_key_file(self, agent: str) -> Path:
        return self.path / "agents" / f"{agent.lower()}.key"

    @contextmanager
    def issue_pass(self, holder: str) -> Iterator[str]:
        """A credential that proves the right to *write* here. Reading the home yields only its hash."""
        secret = PASS_PREFIX + os.urandom(32).hex()
        file = self._pass_file(secret)
        self.write(file, holder)
        try:
            yield secret
        finally:
            file.unlink(missing_ok=True)

    def pass_holder(self, secret: str) -> str | None:
        try:
            return self._pass_file(secret).read_text(encoding="utf-8")
        except OSError:
            return None

    def _pass_file(self, secret: str) -> Path:
        return self.path / "passes" / hashlib.sha256(secret.encode()).hexdigest()
