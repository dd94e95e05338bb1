"""Someone with the key rewrites entries. If that verifies, each call was still approved first and sent once.

Each line of the input is `POSITION FIELD JSON`, or `POSITION` and another to copy an entry there.
"""

import json
from contextlib import suppress

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from sayso.audit import merkle
from sayso.audit.notes import Checkpoint, Signer
from sayso.core.errors import Unverified
from tests.fuzz import sample

SIGNER = Signer("fuzz", Ed25519PrivateKey.generate())
ENTRIES = [json.loads(line) for line in sample.ENTRIES.splitlines()]
CONTENTS = {(each := json.loads(line))["digest"]: each for line in sample.CONTENTS.splitlines()}
EVENTS = [
    "request.released",
    "request.pending",
    "request.voted",
    "key.changed",
    "store.restored",
    "grant.created",
]
SEEDS = [
    b"",
    *(b"%d %d" % (at, at) for at in range(len(ENTRIES))),
    *(b'%d event "%s"' % (len(ENTRIES) - 1 - at, event.encode()) for at, event in enumerate(EVENTS)),
    *(b"%d %s [{}]" % (at, field.encode()) for at, entry in enumerate(ENTRIES) for field in entry),
]


def rewritten(data):
    entries = [dict(entry) for entry in ENTRIES]
    for line in data.decode(errors="ignore").split("\n"):
        with suppress(ValueError, RecursionError):
            position, field, *value = line.split(" ", 2)
            if value:
                entries[int(position) % len(entries)][field] = json.loads(value[0])
            else:
                entries.insert(int(position) % len(entries), dict(entries[int(field) % len(entries)]))
    return [{**entry, "index": index} for index, entry in enumerate(entries)]


def check(data):
    entries, tree = rewritten(data), merkle.Frontier()
    lines = [json.dumps(entry, separators=(",", ":")).encode() for entry in entries]
    cited = [
        json.dumps({**CONTENTS[digest], "index": entry["index"]}, separators=(",", ":"), ensure_ascii=False)
        for entry in entries
        if isinstance(entry.get("content"), dict)
        for digest in entry["content"].values()
        if str(digest) in CONTENTS
    ]
    for leaf in (leaves := [merkle.leaf(line) for line in lines]):
        tree.append(leaf)
    note = SIGNER.sign(str(Checkpoint("fuzz", tree.size, tree.root())))
    try:
        sample.verify(
            b"\n".join([*lines, b""]), "\n".join([*cited, ""]).encode(), b"".join(leaves), note, SIGNER.key
        )
    except Unverified:
        assert entries != ENTRIES
        return False
    for at, entry in enumerate(entries):
        if entry["event"] == "request.running" and entry["actor"] != "sayso":
            before = [each for each in entries[:at] if each.get("request") == entry["request"]]
            assert all(each["event"] != "request.running" for each in before)
            assert any(each["event"] == "request.approved" for each in before)
            assert any(
                each["event"] == "request.voted" and each["digest"] == entry["digest"] for each in before
            )
    return True
