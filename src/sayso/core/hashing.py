"""SHA-256 without loading OpenSSL, which takes a hook longer than all that it hashes."""

from collections.abc import Callable

from sayso.core.hints import Any

_SMALL = 4096


def _built_in() -> Callable[[bytes], Any] | None:
    """Python's own, which `hashlib` falls back on. It has two names, and a build can leave it out."""
    for name in ("_sha256", "_sha2"):
        try:
            return __import__(name).sha256  # type: ignore[no-any-return]
        except ImportError:
            continue
    return None


_sha256 = _built_in()


def sha256_hex(data: bytes) -> str:
    if _sha256 and len(data) <= _SMALL:
        return str(_sha256(data).hexdigest())
    import hashlib

    return hashlib.sha256(data).hexdigest()
