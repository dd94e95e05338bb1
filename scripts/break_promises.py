"""Breaks each promise on purpose, in a copy of the source, and checks that a test notices.

.venv/bin/python scripts/break_promises.py [PROMISE]...
"""

import os
import shutil
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parent.parent


class Breach(NamedTuple):
    promise: int
    what: str
    file: str
    old: str
    new: str
    tests: str


LIFE, TEAM, LOG = (f"unit/test_{name}.py" for name in ("life_cycle", "team", "log"))
BREACHES = [
    Breach(
        1,
        "any truthy hint is a read",
        "core/call.py",
        '.get("readOnlyHint") is True',
        '.get("readOnlyHint") in (True, "true")',
        "test_fail_closed.py",
    ),
    Breach(
        1,
        "a deny that errs does not apply",
        "policy/evaluation.py",
        "return Finding(rule, True, str(error))",
        "return Finding(rule, False, str(error))",
        "unit/test_policy.py",
    ),
    Breach(
        1,
        "any option of a listed program reads",
        "policy/shell/programs.py",
        "return _has_only(_OPTIONS[program.text], texts)",
        "return True",
        "unit/test_shell.py",
    ),
    Breach(
        2,
        "a later hint makes a read",
        "service/controls/tools.py",
        "is_read = is_hinted and pin.is_read",
        "is_read = is_hinted",
        LIFE,
    ),
    Breach(
        3,
        "the original runs in place of the edit",
        "service/requests/claims.py",
        "call = records.call_of(transaction, request)",
        "call = records.original_call_of(transaction, request)",
        "unit/test_store_faults.py",
    ),
    Breach(
        3,
        "an edit keeps the votes",
        "service/requests/edits.py",
        "(tables.votes, tables.drafts)",
        "(tables.drafts,)",
        TEAM,
    ),
    Breach(
        3,
        "a decision need not name the digest",
        "service/requests/voting.py",
        "if digest not in (None, request.digest):",
        "if False:",
        TEAM,
    ),
    Breach(
        3,
        "the claim ignores a changed tool",
        "service/requests/claims.py",
        "if definition_digest not in (None, request.definition):",
        "if False:",
        TEAM,
    ),
    Breach(
        3,
        "duplicate keys are taken",
        "core/jsontext.py",
        "catch_duplicate_keys=True",
        "catch_duplicate_keys=False",
        "test_what_runs.py",
    ),
    Breach(
        4,
        "any relay gets a running call's claim",
        "service/requests/claims.py",
        " and request.relay_id == relay.id:",
        ":",
        "unit/test_shell.py",
    ),
    Breach(
        4,
        "a pause does not stop a claim",
        "service/requests/feed.py",
        " or not waiting.relays or policies.controls(snapshot).halt:",
        " or not waiting.relays:",
        LIFE,
    ),
    Breach(
        4,
        "commits do not reach the disk",
        "store/sqlite.py",
        "synchronous=FULL",
        "synchronous=OFF",
        "unit/test_store.py",
    ),
    Breach(
        4,
        "a lost answer counts as unsent",
        "proxy/runner.py",
        'if delivery == "unsent" else Status.UNKNOWN',
        "if delivery else Status.UNKNOWN",
        "test_remote.py",
    ),
    Breach(
        5,
        "a lost relay's requests stay its own",
        "service/requests/relays.py",
        "in (Presence.GONE, Presence.CLOSED)",
        "in (Presence.CLOSED,)",
        "unit/test_store_faults.py",
    ),
    Breach(
        5,
        "a repeat is a new request",
        "service/requests/submissions.py",
        "repeats.repeated(transaction, relay, call)",
        "None",
        "unit/test_store.py",
    ),
    Breach(
        6,
        "agents may decide",
        "core/roles.py",
        "frozenset({Permission.CALL})",
        "frozenset({Permission.CALL, Permission.DECIDE})",
        "test_routes.py",
    ),
    Breach(
        6,
        "a program in the home may decide",
        "service/people/credentials.py",
        "PERMISSIONS[Role.ADMIN] - {Permission.DECIDE}",
        "PERMISSIONS[Role.ADMIN]",
        "test_who_may.py",
    ),
    Breach(
        6,
        "a cookie alone decides",
        "service/people/sessions.py",
        "(key is None or hashed(key) == session.key_hash)",
        "True",
        "test_signing_in.py",
    ),
    Breach(
        6, "the agent's person is not barred", "policy/quorum.py", "if person not in self.barred", "", TEAM
    ),
    Breach(
        7,
        "direction marks stay invisible",
        "core/display.py",
        "return not character.isprintable() or",
        "return",
        "unit/test_text.py",
    ),
    Breach(
        8,
        "a vote's entry is misnamed",
        "service/requests/voting.py",
        '"request.voted"',
        '"request.seen"',
        TEAM,
    ),
    Breach(
        8,
        "passed reads are not logged",
        "relay/machine.py",
        'self._reads.add(self._now, message["params"], size)',
        "pass",
        "unit/test_store_faults.py",
    ),
    Breach(
        8,
        "the verifier skips the signature",
        "audit/keys.py",
        "if not (self._given.has_signed(note) or self._current.has_signed(note)):",
        "if False:",
        LOG,
    ),
    Breach(
        9,
        "the server's notifications are dropped",
        "relay/machine.py",
        "                return\n        self.outbox.client.append(line)",
        "                return",
        "test_real_peers.py",
    ),
    Breach(
        10,
        "an edit's vote counts whatever it acts on",
        "policy/previews/plans.py",
        "return now == seen if edited.selector == self.selector else now <= seen",
        "return True",
        "test_edits.py",
    ),
    Breach(
        10,
        "the second look finds any target the same",
        "service/requests/previews.py",
        " and now.state == then.state:",
        ":",
        "unit/test_retention.py",
    ),
    Breach(
        10,
        "a grant admits an argument that was absent",
        "policy/grants.py",
        "self.free is None or arguments.keys() <= {*self.same, *self.under, *self.free}",
        "True",
        "test_grants.py",
    ),
]


def exit_code(tests: str, **variables: str) -> int:
    command = [sys.executable, "-m", "pytest", "--exitfirst", f"tests/{tests}"]
    return subprocess.run(command, cwd=ROOT, env={**os.environ, **variables}, capture_output=True).returncode


@cache
def passes(tests: str) -> bool:
    return exit_code(tests) == 0


def is_noticed(breach: Breach) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        file = shutil.copytree(ROOT / "src" / "sayso", Path(folder, "sayso")) / breach.file
        source = file.read_text()
        if source.count(breach.old) != 1:
            sys.exit(f"{breach.file} has changed, so mend this breach: {breach.what}.")
        if not passes(breach.tests):
            sys.exit(f"tests/{breach.tests} fails without a breach.")
        file.write_text(source.replace(breach.old, breach.new))
        # Only a first failure is needed, so Hypothesis does not shrink it.
        return exit_code(breach.tests, PYTHONPATH=folder, NO_SHRINKING="1") == 1


unnoticed = 0
for each in BREACHES:
    if not sys.argv[1:] or str(each.promise) in sys.argv[1:]:
        noticed = is_noticed(each)
        unnoticed += not noticed
        print(f"{each.promise}  {each.what}: {'a test fails' if noticed else 'NO TEST FAILS'}", flush=True)
sys.exit(bool(unnoticed))
