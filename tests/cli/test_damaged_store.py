"""A damaged SQLite store is named as that, left as it is, not started on again and again, and can be restored."""

import os
import shutil
import sqlite3
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pytest

from sayso.client import failed_starts, local
from sayso.config import service_log
from sayso.config.home import Home
from sayso.core import limits
from sayso.core.call import Server
from sayso.core.errors import InvalidInput, Lasting, Unavailable
from sayso.relay import answers
from sayso.service import backups
from sayso.service.context import Service
from sayso.service.controls import policy_changes
from sayso.service.requests import cards, presence, voting
from sayso.service.rollback_guard import Lineage
from sayso.store import sqlite_damage
from tests.service.conftest import ADMIN, AGENT, submit
from tests.support.installation import is_alive
from tests.support.peers import eventually, request_of, text_of
from tests.support.templates import migrated_sqlite_file

PAGE = 4096


def start(home):
    """The steps of a service's start."""
    lineage = Lineage(home)
    service = Service(home, "http://127.0.0.1:1")
    lineage.start(service)
    policy_changes.start(service)
    presence.open_relay(service, AGENT, "relay", Server("sim", "fingerprint", "sim"))
    return service


@pytest.fixture(scope="module")
def used(tmp_path_factory):
    """A home with a request and a backup: as it was `killed`, with a journal, and once it had `stopped`."""
    folder = tmp_path_factory.mktemp("used")
    (home := Home(folder / "stopped")).prepare()
    home.database.write_bytes(migrated_sqlite_file())
    with closing(start(home)) as service:
        submit(service, "first")
    backups.back_up(home, folder / "backup.db")
    with closing(start(home)) as service:
        voting.approve(service, ADMIN, submit(service, "second", n=2)["id"])
        shutil.copytree(home.path, folder / "killed")
    return folder


def copy_of(used, tmp_path, state="stopped"):
    return Home(shutil.copytree(used / state, tmp_path / "home"))


def overwrite(file, at, size=PAGE):
    with file.open("r+b") as opened:
        opened.seek(at)
        opened.write(b"\xa5" * size)


def spoil_table(file, table="passkeys"):
    with closing(sqlite_damage.read_only(file, with_journal=False)) as connection:
        (page,) = connection.execute("SELECT rootpage FROM sqlite_master WHERE name = ?", [table]).fetchone()
    overwrite(file, (page - 1) * PAGE)


def another_database(file):
    file.unlink()
    with closing(sqlite3.connect(file)) as connection:
        connection.execute("CREATE TABLE recipes (name)")


def files_of(home):
    found = [each for each in home.path.glob("sayso.db*") if each.name in ("sayso.db", "sayso.db-wal")]
    return {each.name: each.read_bytes() for each in found}


DAMAGES = {
    "half": (lambda file: os.truncate(file, file.stat().st_size // 2), "cut short"),
    "last bytes": (lambda file: os.truncate(file, file.stat().st_size - 3 * PAGE - 9), "cut short"),
    "header only": (lambda file: os.truncate(file, 50), "not a SQLite database"),
    "empty": (lambda file: os.truncate(file, 0), "it is empty"),
    "text": (lambda file: file.write_text("no database\n" * 999), "not a SQLite database"),
    "middle": (spoil_table, "broken pages|malformed"),
    "another": (another_database, "another program's"),
}


@pytest.mark.parametrize("state", ["stopped", "killed"])
@pytest.mark.parametrize("damage", DAMAGES)
def test_a_start_says_what_is_wrong_and_changes_nothing_and_a_restore_mends_it(used, tmp_path, damage, state):
    home, (spoil, cause) = copy_of(used, tmp_path, state), DAMAGES[damage]
    spoil(home.database)
    before = files_of(home)
    for _ in range(2):
        with pytest.raises(Unavailable, match=f"is damaged .*({cause}).*`sayso store restore FILE`"):
            start(home)
    with pytest.raises(Unavailable, match="is damaged"):
        backups.back_up(home, tmp_path / "late.db")
    assert files_of(home) == before

    if damage in ("half", "empty"):
        backups.restore(home, used / "backup.db")
        (aside,) = home.path.glob("sayso-damaged-*.db")
        assert aside.read_bytes() == before["sayso.db"]
        with closing(start(home)) as service:
            assert len(cards.list_requests(service, ADMIN, None, -1, 9)) == 1


def test_with_no_backup_a_new_store_begins_once_the_files_are_moved(used, tmp_path):
    home = copy_of(used, tmp_path, "killed")
    os.truncate(home.database, PAGE)
    with pytest.raises(Unavailable, match=r"move sayso.db and every sayso.db-\* out"):
        start(home)
    for file in home.path.glob("sayso.db*"):
        file.rename(tmp_path / file.name)
    with closing(start(home)) as service:
        assert "had another store" in service.store_warning


def test_a_damaged_backup_is_refused(used, tmp_path):
    home, file = copy_of(used, tmp_path), shutil.copy(used / "backup.db", tmp_path / "backup.db")
    spoil_table(file)
    with pytest.raises(InvalidInput, match="is damaged"):
        backups.restore(home, file)


@pytest.mark.parametrize("at", [0, 3 * PAGE])
def test_a_damaged_journal_is_kept_and_named_and_writes_are_paused(used, tmp_path, at):
    home = copy_of(used, tmp_path, "killed")
    overwrite(journal := home.path / "sayso.db-wal", at)
    before = journal.read_bytes()
    with closing(start(home)) as service, service.peek() as snapshot:
        (kept,) = home.path.glob("sayso-damaged-*.wal")
        assert f"sayso.db-wal was damaged, and is kept as {kept.name}" in service.store_warning
        assert snapshot.controls.paused_by
    assert kept.read_bytes() == before


@pytest.mark.parametrize("damage", ["half", "empty", "text", "middle"])
def test_damage_under_a_running_service_stops_it_with_nothing_lost(used, tmp_path, monkeypatch, damage):
    monkeypatch.setattr(sqlite_damage, "_CHECKED_AT_EVERY_START", 0)
    home = copy_of(used, tmp_path)
    with closing(start(home)) as service:
        DAMAGES[damage][0](home.database)
        before = files_of(home)
        with pytest.raises(Unavailable, match="is damaged"), service.change() as transaction:
            transaction.all("SELECT * FROM passkeys")
        with pytest.raises(Unavailable, match="is damaged"):
            submit(service, "fourth", n=4)
    with pytest.raises(Unavailable, match="is damaged"):
        start(home)
    assert home.database.read_bytes() == before["sayso.db"]
    assert any(each.read_bytes().startswith(before["sayso.db-wal"]) for each in home.path.glob("*wal"))


def test_vacuum_is_no_damage(used, tmp_path):
    home = copy_of(used, tmp_path)
    with closing(sqlite3.connect(home.database, isolation_level=None)) as other:
        other.executescript("CREATE TABLE large AS SELECT zeroblob(999999); DROP TABLE large")
    with closing(start(home)) as service, closing(sqlite3.connect(home.database)) as other:
        size = home.database.stat().st_size
        other.executescript("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")
        assert home.database.stat().st_size < size
        assert submit(service, "third", n=3)["id"]


def test_a_file_that_cannot_be_written_is_not_called_damaged(used, tmp_path, monkeypatch):
    home = copy_of(used, tmp_path)
    home.database.chmod(0o400)
    if os.access(home.database, os.W_OK):  # Nothing stops root.
        monkeypatch.setattr(os, "access", lambda path, _: bool(path.stat().st_mode & 0o200))
    with pytest.raises(Unavailable, match=r"sayso.db cannot be written. Let this account"):
        start(home)
    home.database.chmod(0o600)
    start(home).close()


def test_a_full_disk_is_not_called_damage(used, tmp_path):
    with closing(start(copy_of(used, tmp_path))) as service:
        with pytest.raises(Unavailable, match=r"disk is full.*has room"), service.change() as transaction:
            transaction.value("PRAGMA max_page_count = 1")
            transaction.write("CREATE TABLE large AS SELECT zeroblob(9999999)")
        assert not service.database.is_lost()


def test_starts_that_fail_for_another_cause_grow_rarer_until_something_changes(tmp_path, monkeypatch):
    home, now, starts = Home(tmp_path), [0], []
    monkeypatch.setattr(failed_starts.time, "time", lambda: now[0])

    def ask():
        with pytest.raises(Unavailable, match="It is down"):
            failed_starts.attempt(home, lambda: starts.append(now[0]) or "It is down.")

    for now[0] in range(70):
        ask()
    assert starts == [0, 1, 2, 3, 5, 9, 17, 32, 47, 62]
    home.config.write_text("{}")
    ask()
    assert starts[-1] == 69


def test_the_services_log_is_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "SERVICE_LOG_BYTES", 1000)
    home = Home(tmp_path)
    with home.service_log.open("ab", buffering=0) as log:
        for number in range(1000):
            log.write(b"line %d\n" % number)
            service_log.trim(home)
    older, newer = (each.read_bytes() for each in sorted(tmp_path.glob("service.log*"), reverse=True))
    assert len(older) == 1000 >= len(newer) and (older + newer).endswith(b"line 998\nline 999\n")


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="It caps another process with prlimit.")
def test_relays_back_off_say_why_and_recover_once_it_is_restored(sayso, server):
    from tests.promises.test_limits import capped

    def is_backing_off():
        try:
            return failed_starts.check(sayso.home)
        except Unavailable as error:
            return isinstance(error, Lasting)

    client = sayso.relay(server, wait=0)
    request_id, pid = client.hold("write"), sayso.status()["pid"]
    backups.back_up(sayso.home, sayso.folder / "backup.db")
    with capped(client.process.pid, 64, seconds=3):
        os.truncate(sayso.home.database, 2 * PAGE)
        eventually(lambda: not is_alive(pid) and is_backing_off())
        noted = sayso.home.failed_start.stat().st_mtime_ns

        def as_a_hook(_):
            with suppress(Unavailable):
                return local.find_or_start(sayso.home)

        with ThreadPoolExecutor(8) as threads:
            assert not any(threads.map(as_a_hook, range(100)))
        commands = [sayso.run(*each.split()) for each in ("status", "pending", "doctor --no-start")]
        refused = client.call("write", {"n": 2})
    assert sayso.home.failed_start.stat().st_mtime_ns == noted, "a service was started again"
    assert [each.returncode for each in commands] == [1] * 3
    assert request_of(refused)["status"] == "unavailable"
    for said in (text_of(refused), *(each.stdout + each.stderr for each in commands)):
        assert "cut short" in said and "sayso store restore" in said and "has room" not in said

    sayso.output("store", "restore", "backup.db")
    eventually(lambda: request_of(client.resume(request_id))["status"] != "unavailable")
    assert server.calls() == []


def test_an_agent_is_not_told_to_try_again_when_only_a_person_can_mend_it():
    def said(error):
        return answers.of_refusal(error, is_resume=False)["result"]["content"][0]["text"]

    assert said(Lasting("It is damaged.")).endswith(
        "It is damaged. This will not pass by itself, so tell the user."
    )
    assert "Try again shortly" in said(Unavailable("It is busy."))
