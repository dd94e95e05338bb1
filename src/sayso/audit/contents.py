"""Exported content: one line for each digest that an entry cites, in the order of the entries."""

from hashlib import sha256

from sayso.audit import entries
from sayso.core import jsontext
from sayso.core.errors import InvalidInput, Unverified
from sayso.core.jsontext import Object

ERASED = "content.erased"
_MOST_REQUESTS = 1000


def kept(index: int, name: str, digest: str, salt: bytes, body: bytes) -> Object:
    return {"index": index, "name": name, "digest": digest, "salt": salt.hex(), "body": body.decode()}


def erased(index: int, name: str, digest: str, erasure: int) -> Object:
    return {"index": index, "name": name, "digest": digest, "erased_by": erasure}


def expires(entry: Object, name: str) -> bool:
    """Whether the retention setting removes this content."""
    return name in ("result", "preview") or bool(entry["event"] == "read.passed")


class _Missing:
    """The content that an export leaves out and attributes to one erasure."""

    def __init__(self, first: int) -> None:
        self.first = self.last = first
        self.all_expire = True
        self.requests: set[str | None] = set()

    def is_covered_by(self, erasure: Object) -> bool:
        if "through" in erasure:
            return self.all_expire and bool(self.last <= erasure["through"])
        if "entry" in erasure:
            return bool(self.first == self.last == erasure["entry"])
        return len(self.requests) <= _MOST_REQUESTS and self.requests <= set(erasure["requests"])


class Contents:
    """Checks that each content matches its digest, or that a later entry records its erasure."""

    def __init__(self) -> None:
        self._missing: dict[int, _Missing] = {}
        self.erased_count = 0

    def check(self, entry: Object, name: str, line: bytes) -> bytes | None:
        """Returns the content, or None if it was erased."""
        index, digest = entry["index"], entry["content"][name]
        try:
            given = jsontext.parse(line)
            if "erased_by" in given:
                if (
                    type(given["erased_by"]) is int
                    and jsontext.dump(erased(index, name, digest, given["erased_by"])) == line
                ):
                    self._note_missing(entry, name, given["erased_by"])
                    return None
            else:
                salt, body = bytes.fromhex(given["salt"]), given["body"].encode()
                fits = len(salt) == entries.SALT_BYTES and sha256(salt + body).hexdigest() == digest
                if fits and jsontext.dump(kept(index, name, digest, salt, body)) == line:
                    return bytes(body)
        except (InvalidInput, KeyError, TypeError, ValueError, AttributeError):
            pass
        change = "was saved with CRLF" if line.endswith(b"\r") else "is changed or missing"
        raise Unverified(f"The content `{name}` of entry {index} {change if line else 'is missing'}.")

    def _note_missing(self, entry: Object, name: str, erasure: int) -> None:
        missing = self._missing.get(erasure) or self._missing.setdefault(erasure, _Missing(entry["index"]))
        missing.last = entry["index"]
        missing.all_expire &= expires(entry, name)
        if len(missing.requests) <= _MOST_REQUESTS:
            missing.requests.add(entry.get("request"))
        self.erased_count += 1

    def record_erasure(self, erasure: Object) -> None:
        if (missing := self._missing.get(erasure["index"])) and missing.is_covered_by(erasure):
            del self._missing[erasure["index"]]

    def finish(self) -> None:
        for missing in self._missing.values():
            more = f" or one up to {missing.last}" if missing.last > missing.first else ""
            raise Unverified(
                f"Content of entry {missing.first}{more} is gone, and no erasure in the log covers it."
            )
