"""Breaks each promise on purpose, in a copy of the source, and checks that a test notices.

.venv/bin/python scripts/break_promises.py [PROMISE]...
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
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


TEAM, LOG, STORE, FAULTS, RACES, RELAYS = (
    f"service/test_{name}.py" for name in ("team", "log", "store", "store_faults", "races", "relays")
)
DECISION, REPEATS = "unit/test_decision.py", "promises/test_repeats.py"
BREACHES = [
    Breach(
        1,
        "any truthy hint is a read",
        "core/call.py",
        '.get("readOnlyHint") is True',
        '.get("readOnlyHint") in (True, "true")',
        "promises/test_fail_closed.py",
    ),
    Breach(
        1,
        "a deny that errs does not apply",
        "policy/evaluation.py",
        "return RuleResult(rule, True, str(error))\n        problem =",
        "return RuleResult(rule, False, str(error))\n        problem =",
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
        1,
        "a budget's row is not locked",
        "store/accounts.py",
        "((total, since),) = ",
        '((total, since),) = transaction.all("SELECT total, since FROM accounts") or ',
        RACES,
    ),
    Breach(
        1,
        "a restriction does not wait for claims",
        "store/postgres.py",
        "'' if controls else '_shared'",
        "'_shared'",
        RACES,
    ),
    Breach(
        2,
        "a later hint makes a read",
        "service/controls/tools.py",
        "and before.is_read\n            and is_hinted_read(contents.definition(transaction, before.definition))",
        "",
        "promises/test_changed_tools.py",
    ),
    Breach(
        3,
        "the original runs in place of the edit",
        "service/requests/claims.py",
        "contents.value(transaction, request.arguments)",
        "contents.value(transaction, request.original_arguments)",
        TEAM,
    ),
    Breach(3, "an edit keeps the votes", "decision/vote.py", "        votes=(),\n", "", TEAM),
    Breach(
        3,
        "a decision need not name the digest",
        "decision/vote.py",
        "if digest not in (None, request.digest):",
        "if False:",
        TEAM,
    ),
    Breach(
        3,
        "the claim ignores a changed tool",
        "decision/claim.py",
        "if attempt.definition not in (None, request.definition):",
        "if False:",
        TEAM,
    ),
    Breach(
        3,
        "a claim goes by an older policy's verdict",
        "service/requests/facts.py",
        " and known.version == snapshot.controls.version",
        "",
        RACES,
    ),
    Breach(
        3,
        "duplicate keys are taken",
        "core/jsontext.py",
        "catch_duplicate_keys=True",
        "catch_duplicate_keys=False",
        "promises/test_what_runs.py",
    ),
    Breach(
        4,
        "any relay gets a running call's claim",
        "service/requests/claims.py",
        "Status.RELEASED) and request.claimed_by == relay.id:",
        "Status.RELEASED):",
        "service/test_hook_calls.py",
    ),
    Breach(4, "a pause does not stop a claim", "decision/claim.py", " or controls.halt:", ":", DECISION),
    Breach(
        4, "commits do not reach the disk", "store/sqlite.py", "synchronous=FULL", "synchronous=OFF", STORE
    ),
    Breach(
        4,
        "a lost answer counts as unsent",
        "relay/runner.py",
        '"failed" if delivery == "unsent" else "unknown"',
        '"failed"',
        "entrances/test_remote.py",
    ),
    Breach(
        4,
        "a silent relay counts as a twin",
        "service/requests/repeats.py",
        "liveness.setdefault(owner, Liveness.SILENT)",
        "liveness.setdefault(owner, Liveness.ANSWERED)",
        RELAYS,
    ),
    Breach(
        4,
        "any poll answers a challenge",
        "service/requests/feed.py",
        "max(status.answered, echoed)",
        "status.challenged",
        RELAYS,
    ),
    Breach(
        4,
        "an answer counts as given before it is written",
        "entrances/stdio/client_gate.py",
        "        self._to_client.flush()\n",
        "",
        REPEATS,
    ),
    Breach(4, "one call has no lock", "store/postgres.py", "for n in range(len(keys))", "for n in ()", RACES),
    Breach(
        5,
        "a lost relay's requests stay its own",
        "store/request_rows.py",
        "not in (Presence.HERE, Presence.DOUBTED)",
        "== Presence.CLOSED",
        FAULTS,
    ),
    Breach(
        5,
        "a repeat is a new request",
        "service/requests/submissions.py",
        "if intake.may_repeat and not key:",
        "if False:",
        STORE,
    ),
    Breach(
        6,
        "agents may decide",
        "core/roles.py",
        "frozenset({Permission.CALL})",
        "frozenset({Permission.CALL, Permission.DECIDE})",
        "entrances/test_routes.py",
    ),
    Breach(
        6,
        "a program in the home may decide",
        "service/people/credentials.py",
        "PERMISSIONS[Role.ADMIN] - {Permission.DECIDE}",
        "PERMISSIONS[Role.ADMIN]",
        "promises/test_who_may.py",
    ),
    Breach(
        6,
        "a cookie alone decides",
        "service/people/sessions.py",
        "(key is None or hashed(key) == session.key_hash)",
        "True",
        "browser/test_signing_in.py",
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
    Breach(8, "a vote's entry is misnamed", "decision/vote.py", '"request.voted"', '"request.seen"', TEAM),
    Breach(
        8,
        "passed reads are not logged",
        "relay/machine.py",
        'self._reads.add(self._wall_clock(), message["params"], size)',
        "pass",
        FAULTS,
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
        "interop/test_real_peers.py",
    ),
    Breach(
        10,
        "an edit's vote counts whatever it acts on",
        "effects/plans.py",
        "return now == seen if edited.selector == self.selector else now <= seen",
        "return True",
        "promises/test_edits.py",
    ),
    Breach(
        10,
        "the second look finds any target the same",
        "service/requests/previews.py",
        " or found.state != seen.state:",
        ":",
        "service/test_retention.py",
    ),
    Breach(
        10,
        "a grant admits an argument that was absent",
        "policy/grants.py",
        "self.free is None or arguments.keys() <= {*self.same, *self.under, *self.free}",
        "True",
        "unit/test_grant_bounds.py",
    ),
    Breach(
        10,
        "sayso db commits other rows than were shown",
        "database/report.py",
        'own["rows"] != approved["rows"] or ',
        "",
        "database/test_writes.py",
    ),
    Breach(
        10,
        "an undo overlooks later work",
        "database/undo.py",
        "for each in self._conflicts(plan) if each[2]]",
        "for each in ()]",
        "database/test_undo.py",
    ),
    Breach(
        11,
        "an unsigned vote counts where a passkey is needed",
        "decision/approvers.py",
        "(vote.is_signed or not request.routing.needs_passkey)",
        "True",
        "service/test_passkeys.py",
    ),
    Breach(
        11,
        "a signature fits any request",
        "audit/assertions.py",
        ', "nonce": nonce, **covered}',
        ', "nonce": nonce}',
        "service/test_passkeys.py",
    ),
    Breach(
        11,
        "a reset fills a seat at once",
        "service/people/ownership.py",
        "return until if until > snapshot.now else None",
        "return None",
        "service/test_ownership.py",
    ),
]


class Copy(threading.local):
    """Each thread's own installation. PYTHONPATH would not do, since a relay and the service ignore it."""

    def __init__(self, parent: str) -> None:
        self.folder = Path(tempfile.mkdtemp(dir=parent))
        shutil.copytree(ROOT / "src", self.folder / "src")
        for name in ("pyproject.toml", "README.md", "LICENSE", "constraints.txt"):
            shutil.copy(ROOT / name, self.folder)
        uv = [sys.executable, "-m", "uv", "--quiet", "--system-certs"]
        subprocess.run([*uv, "venv", "--python", sys.executable], cwd=self.folder, check=True)
        wanted = ["--python", ".venv", "--constraint", "constraints.txt", "--editable", ".[dev]"]
        subprocess.run([*uv, "pip", "install", *wanted], cwd=self.folder, check=True)

    def first_failure(self, tests: str) -> str | None:
        command = [self.folder / ".venv/bin/python", "-m", "pytest", "--exitfirst", "-rfE", tests]
        # Only a first failure is needed, so Hypothesis does not shrink it.
        variables = {**os.environ, "NO_SHRINKING": "1", "PYTHONDONTWRITEBYTECODE": ""}
        output = subprocess.run(command, cwd=ROOT, env=variables, capture_output=True, text=True).stdout
        failed = re.search(r"(?m)^(?:FAILED|ERROR) (\S+::.+?)(?: - .*)?$", output)
        return failed and failed[1]

    def noticing_test(self, breach: Breach) -> str | None:
        """One that fails with the breach, and passes without it."""
        file = self.folder / "src/sayso" / breach.file
        source = file.read_text()
        if source.count(breach.old) != 1:
            sys.exit(f"{breach.file} has changed, so mend this breach: {breach.what}.")
        file.write_text(source.replace(breach.old, breach.new))
        test = self.first_failure(f"tests/{breach.tests}")
        file.write_text(source)
        if test and self.first_failure(test):
            sys.exit(f"{test} fails without a breach.")
        return test


chosen = [each for each in BREACHES if not sys.argv[1:] or str(each.promise) in sys.argv[1:]]
unnoticed = 0
with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor((os.cpu_count() or 1) + 1) as threads:
    for each, test in zip(chosen, threads.map(Copy(scratch).noticing_test, chosen), strict=True):
        unnoticed += not test
        print(f"{each.promise}  {each.what}: {test or 'NO TEST FAILS'}", flush=True)
sys.exit(bool(unnoticed))
