"""Sets of small numbers, as the bits of an integer and packed.

Most sets are small, and are packed as a list. The length tells that from a bitmap.
"""

import struct
from collections.abc import Collection, Iterable, Iterator, Set

SIZE = 1 << 14
ALL = (1 << SIZE) - 1
_BYTES = SIZE // 8
_MOST_LISTED = 256


def of(members: Iterable[int]) -> int:
    return int.from_bytes(_set(bytearray(_BYTES), members), "little")


def members(bits: int) -> Iterator[int]:
    """The largest first."""
    while bits:
        yield (top := bits.bit_length() - 1)
        bits ^= 1 << top


def union(sets: Collection[bytes]) -> int:
    listed = b"".join(packed for packed in sets if len(packed) < _BYTES)
    bits = of(_listed(listed)) if listed else 0
    for packed in sets:
        if len(packed) == _BYTES:
            bits |= int.from_bytes(packed, "little")
    return bits


def adding(packed: bytes, added: Collection[int]) -> bytes:
    if len(packed) == _BYTES:
        return bytes(_set(bytearray(packed), added))
    return _pack({*_listed(packed), *added})


def removing(packed: bytes, removed: Set[int], removed_bits: int) -> bytes:
    """It takes the same set in both forms, as it is called for many rows."""
    if len(packed) < _BYTES:
        listed = _listed(packed)
        return packed if removed.isdisjoint(listed) else _pack(set(listed) - removed)
    bits = int.from_bytes(packed, "little") & ~removed_bits
    return bits.to_bytes(_BYTES, "little") if bits.bit_count() > _MOST_LISTED else _pack(set(members(bits)))


def _pack(members: Set[int]) -> bytes:
    if len(members) > _MOST_LISTED:
        return bytes(_set(bytearray(_BYTES), members))
    return struct.pack(f"<{len(members)}H", *sorted(members))


def _listed(packed: bytes) -> tuple[int, ...]:
    return struct.unpack(f"<{len(packed) // 2}H", packed)


def _set(bitmap: bytearray, members: Iterable[int]) -> bytearray:
    for member in members:
        bitmap[member >> 3] |= 1 << (member & 7)
    return bitmap
