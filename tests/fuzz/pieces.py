"""How the fuzzer's bytes become a stream's chunks, or changes to a file."""

from itertools import cycle


def chunks_of(data):
    """The first three bytes are the sizes of the chunks, in turn, of the rest."""
    rest, chunks = data[3:], []
    for size in cycle(data[:3]):
        if not rest:
            break
        chunks.append(rest[: size + 1])
        rest = rest[size + 1 :]
    return chunks


def change(place, dropped, inserted=b""):
    return place.to_bytes(2) + bytes([dropped, len(inserted)]) + inserted


def changed(original, changes):
    while len(changes) >= 4:
        place, dropped, end = int.from_bytes(changes[:2]) % (len(original) + 1), changes[2], 4 + changes[3]
        original, changes = original[:place] + changes[4:end] + original[place + dropped :], changes[end:]
    return original
