"""A real log, with a read, an edited write and a rejected one."""

import json
import tempfile
from pathlib import Path

from sayso.audit import merkle
from sayso.audit.verifier import Verifier
from sayso.config import policy_file
from sayso.service.log import checkpoints, export
from sayso.service.requests import voting
from tests.service.conftest import ADMIN
from tests.service.world import World

with tempfile.TemporaryDirectory() as folder:
    world = World(Path(folder))
    world.call("read", {"q": "é"})
    for n in (500, 600):
        world.call("write", {"n": n})
    world.wait(1)
    entries = map(json.loads, export.page(world.service, ADMIN, 0, 5000)["entries"].splitlines())
    paid, refused = (entry["request"] for entry in entries if entry["event"] == "request.created")
    voting.approve(world.service, ADMIN, paid, arguments={"n": 50}, comment="less")
    voting.reject(world.service, ADMIN, refused)
    world.wait(1)
    RECEIPT = export.receipt(world.service, ADMIN, paid)
    KEY, NOTE = checkpoints.key(world.service), checkpoints.checkpoint(world.service)
    page = export.page(world.service, ADMIN, 0, 5000)
    assert world.close().sent == 1

ENTRIES, CONTENTS = (page[name].encode() for name in ("entries", "contents"))
LEAVES = bytes.fromhex(page["leaves"])


def verify(entries, contents, leaves, note, key=KEY):
    verifier = Verifier(key, policy_file.rules_of)
    verifier.feed(merkle.split(leaves), iter(entries.split(b"\n")[:-1]), iter(contents.split(b"\n")[:-1]))
    return verifier.finish(note)
