"""A second connection that shares a transaction's snapshot and takes some of its read-only queries."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from murena.database.connection import Session, transaction
from murena.errors import MurenaError

T = TypeVar("T")
Job = Callable[[Session], Any]


class Relay:
    """The second connection only ever helps. What it has not started, or has failed at, the first one does.

    So nothing waits for a full pool, and a lock that a migration has queued for cannot hold the run up.
    """

    def __init__(self, session: Session) -> None:
        self._session = session
        self._pending: SimpleQueue[tuple[int, Job] | None] = SimpleQueue()
        self._answers: SimpleQueue[tuple[int, bool, Any]] = SimpleQueue()
        self._second: Session | None = None
        self._thread: threading.Thread | None = None

    def run(self, jobs: Sequence[Callable[[Session], T]]) -> list[T]:
        if len(jobs) > 1 and self._thread is None:
            setup = self._session.value(_SETUP)
            self._thread = threading.Thread(target=self._serve, args=(setup,), daemon=True)
            self._thread.start()
        for entry in enumerate(jobs):
            self._pending.put(entry)
        results: dict[int, T] = {}
        with suppress(Empty):
            while taken := self._pending.get_nowait():
                results[taken[0]] = taken[1](self._session)
        while len(results) < len(jobs):
            number, succeeded, result = self._answers.get()
            results[number] = result if succeeded else jobs[number](self._session)
        return [results[number] for number in range(len(jobs))]

    def close(self) -> None:
        with suppress(Empty):
            while True:
                self._pending.get_nowait()
        self._pending.put(None)
        while self._thread and self._thread.is_alive() and (second := self._second):
            self._thread.join(0.02)
            if self._thread.is_alive():
                second.cancel()

    def _serve(self, setup: str) -> None:
        with suppress(MurenaError), transaction(self._session.engine, read_only=True, first=setup) as second:
            self._second = second
            while taken := self._pending.get():
                answer = (taken[0], False, None)
                try:
                    answer = (taken[0], True, taken[1](second))
                finally:
                    self._answers.put(answer)


_SETUP = """select format(
    'set transaction snapshot %L; set local role %I; set local lock_timeout = 200; '
    'select set_config(''search_path'', %L, true)', pg_export_snapshot(), current_user, current_setting('search_path'))"""


@contextmanager
def relay_for(session: Session) -> Iterator[Relay]:
    relay = Relay(session)
    try:
        yield relay
    finally:
        relay.close()
