"""An export that someone without the key has changed verifies only if it still says the same."""

import json

from sayso.audit.notes import Checkpoint
from sayso.core.errors import Unverified
from tests.fuzz import sample
from tests.fuzz.pieces import change, changed

FILES = [sample.ENTRIES, sample.CONTENTS, sample.LEAVES, sample.NOTE.encode()]
SEEDS = [
    b"",
    *(bytes([file]) + change(place, 1, b"_") for file in range(4) for place in (0, 30, 140)),
    b"\0" + change(0, 0, b"\xef\xbb\xbf"),
    b"\1" + change(1, 0, b'"erased_by":1,'),
]


def meaning(contents):
    return [json.loads(line) for line in contents.split(b"\n")[:-1]]


def check(data):
    files, which = list(FILES), data[0] % 4 if data else 0
    files[which] = changed(files[which], data[1:])
    entries, contents, leaves, note = files
    try:
        verified = sample.verify(entries, contents, leaves, note.decode(errors="replace"))
    except Unverified:
        assert files != FILES
        return False
    assert verified.checkpoint == Checkpoint.claimed_by(sample.NOTE)
    assert entries.split(b"\n")[:-1] == sample.ENTRIES.split(b"\n")[:-1]
    assert meaning(contents) == meaning(sample.CONTENTS)
    return True
