"""Tells a connection that has gone silent, as behind a stuck pooler, from one whose statement takes long.

A time-out cannot tell them apart, and keepalives are answered by the pooler. So whoever hears nothing asks the
server, on a new connection, what its session is doing. One that works, or waits for a lock, may take as long as
it needs. One that waits for its client, while that client waits for it, is ended on both sides.
"""

import secrets
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress

import psycopg

from sayso.core import limits
from sayso.store.postgres_session import SENDING, Cursor, Session

# Each session holds an advisory lock with a random key. Behind a pooler, its process id may be another's by now.
_MARKS = int.from_bytes(b"says")
_MARKED = f"""
pg_locks l JOIN pg_stat_activity a ON a.pid = l.pid
WHERE l.locktype = 'advisory' AND l.classid = {_MARKS} AND l.objsubid = 2 AND a.datname = current_database()
AND a.usename = session_user
"""
_AWAITS_CLIENT = "a.wait_event_type IS NOT DISTINCT FROM 'Client'"
_WORKING = f"SELECT CAST(l.objid AS bigint) FROM {_MARKED} AND NOT {_AWAITS_CLIENT}"
_END = f"SELECT pg_terminate_backend(a.pid) FROM {_MARKED} AND {_AWAITS_CLIENT}"
_END_ONE = f"{_END} AND CAST(l.objid AS bigint) = %s"
# No time-out of the server ends a session that is cut off in the middle of a statement, and its node may be dead.
_TRANSIT = f"""
SELECT coalesce(max(CAST(s.objid AS bigint)), 0) FROM pg_locks s
WHERE s.pid = a.pid AND s.locktype = 'advisory' AND s.classid = {SENDING} AND s.objsubid = 2
"""
_END_ABANDONED = f"""
{_END} AND a.state = 'active' AND a.state_change < now() - make_interval(secs => %s + ({_TRANSIT}))
AND a.pid IN (SELECT unnest(pg_blocking_pids(pid)) FROM pg_locks WHERE NOT granted)
"""


class Silence:
    def __init__(self, connect: Callable[[], Session]) -> None:
        """`connect` gives a session that is not watched."""
        self._connect = connect
        self._doubted: dict[Session, float] = {}
        """Each with its `heard_at`, as it was when the server did not vouch for it."""
        self._asking = threading.Lock()
        self._working: set[int] | None = None
        self._answered_at = self._found_at = -float("inf")

    def watch(self, session: Session) -> None:
        mark = secrets.randbits(31)
        session.execute(f"SELECT pg_advisory_lock_shared({_MARKS}, {mark})")
        session.mark, session.on_quiet = mark, self._check
        session.cursor_factory = Cursor

    @property
    def is_suspected(self) -> bool:
        return any(each.is_waiting and each.heard_at == at for each, at in self._doubted.copy().items())

    def may_affect(self, session: Session) -> bool:
        """Whatever has silenced one connection may have silenced all that were open then."""
        return session.opened_at < self._found_at

    def _check(self, session: Session) -> None:
        quiet = time.monotonic() - session.heard_at
        if quiet < limits.DATABASE_SILENCE / 3:
            return
        working = self._ask()
        if working is not None and session.mark in working:
            session.heard_at = time.monotonic()
            return
        if quiet < session.transit_seconds:
            return
        was_doubted = self._doubted.get(session) == session.heard_at
        self._doubted[session] = session.heard_at
        patience: float = limits.DATABASE_SILENCE
        if working is None:
            patience = limits.DATABASE_PAUSE if session.is_patient else limits.DATABASE_STALL
        patience += session.transit_seconds
        # The answer may have been on its way while the server was asked, so the first doubt is not enough.
        if was_doubted and quiet >= patience:
            self._found_at = time.monotonic()
            # This comes before the close, after which a pooler may hand the session on.
            if working is not None:
                with self._asking, suppress(psycopg.Error), closing(self._inspector()) as inspector:
                    inspector.execute(_END_ONE, [session.mark])
            _give_up(session, patience)

    def _ask(self) -> set[int] | None:
        """The marks of the sessions that are at work, or None if the server does not say. All who wait share it."""
        with self._asking:
            if time.monotonic() - self._answered_at >= limits.DATABASE_SILENCE / 4:
                self._working = None
                with suppress(psycopg.Error), closing(self._inspector()) as inspector:
                    self._working = {mark for (mark,) in inspector.execute(_WORKING)}
                    inspector.execute(_END_ABANDONED, [limits.DATABASE_STALL])
                self._answered_at = time.monotonic()
                for session in [each for each in self._doubted.copy() if not each.is_waiting]:
                    del self._doubted[session]
            return self._working

    def _inspector(self) -> Session:
        session = self._connect()
        session.execute("SET ROLE NONE")  # A role that the URL sets could not see its user's sessions.
        return session


def expect_prompt_answers(session: Session) -> None:
    """As `on_quiet`, for a session that is new, or only asks about others."""
    if time.monotonic() - session.heard_at >= limits.DATABASE_WAIT:
        _give_up(session, limits.DATABASE_WAIT)


def _give_up(session: Session, seconds: float) -> None:
    session.close()
    raise psycopg.OperationalError(f"a connection was silent for {seconds:g} seconds, and has been closed")
