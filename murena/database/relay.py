"""A second connection that shares a transaction's snapshot and takes some of its read-only queries."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from sqlalchemy import StaticPool

from murena.database.connection import Session, transaction

T = TypeVar("T")
Job = Callable[[Session], Any]

# A policy may read settings that only the first connection has. Without row_security it fails the query instead.
_SETUP = """select format(
    'set transaction snapshot %L; set local role %I; set local lock_timeout = 200; set local row_security = off; '
    'select set_config(''search_path'', %L, true)',
    pg_export_snapshot(), current_user, current_setting('search_path'))"""


class Relay:
    """The second connection only ever helps. What it has not started, or has failed at, the first one does.

    So nothing waits for a full pool, and a lock that a migration has queued for cannot hold the run up.
    The transaction must not be inside a savepoint, where PostgreSQL exports no snapshot.
    """

    def __init__(self, session: Session, alone: bool) -> None:
        self._session = session
        self._alone = alone or isinstance(session.engine.pool, StaticPool)  # which lends one connection to all
        self._pending: SimpleQueue[tuple[int, Job] | None] = SimpleQueue()
        self._answers: SimpleQueue[tuple[int, bool, Any]] = SimpleQueue()
        self._thread: threading.Thread | None = None
        self._connected = False
        self._busy: Session | None = None
        self._cancelling = threading.Lock()

    def run(self, jobs: Sequence[Callable[[Session], T]], agree: Callable[[T, T], bool]) -> list[T]:
        """The first connection does the first job, and repeats any of the second's that does not `agree` with it.

        The two see the same rows, but not the same now() or session settings.
        """
        if len(jobs) > 1 and self._thread is None and not self._alone:
            self._thread = threading.Thread(target=self._serve, args=(self._session.value(_SETUP),), daemon=True)
            self._thread.start()
        for entry in enumerate(jobs[1:], 1):
            self._pending.put(entry)
        results = {0: jobs[0](self._session)}
        for number, job in self._unstarted():
            results[number] = job(self._session)
        while len(results) < len(jobs):
            number, succeeded, result = self._answers.get()
            results[number] = result if succeeded and agree(results[0], result) else jobs[number](self._session)
        return [results[number] for number in range(len(jobs))]

    def close(self) -> None:
        list(self._unstarted())
        self._pending.put(None)
        while self._connected and self._thread and self._thread.is_alive():
            with self._cancelling:  # or the cancel could reach whoever takes the connection from a pool next
                if self._busy:
                    self._busy.cancel()
            self._thread.join(0.02)

    def _unstarted(self) -> Iterator[tuple[int, Job]]:
        with suppress(Empty):
            while taken := self._pending.get_nowait():
                yield taken

    def _serve(self, setup: str) -> None:
        with suppress(Exception), transaction(self._session.engine, read_only=True, first=setup) as second:
            self._connected = True
            while taken := self._pending.get():
                answer, self._busy = (taken[0], False, None), second
                try:
                    answer = (taken[0], True, taken[1](second))
                finally:
                    with self._cancelling:
                        self._busy = None
                    self._answers.put(answer)


def relay_for(session: Session, *, alone: bool = False) -> closing[Relay]:
    """`alone` opens no second connection, for where it could not share the snapshot."""
    return closing(Relay(session, alone))
