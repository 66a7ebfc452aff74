"""What the sections share: the run's settings, the ways to time something, and a line of results."""

import json
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace

import psycopg

from benchmarks.databases import scratch_database
from benchmarks.processes import run
from benchmarks.speed.contest import Task

_LEAST_ROWS = 200


@dataclass(frozen=True)
class Line:
    work: str
    seconds: float
    megabytes: float | None = None
    notes: str = ""
    stopped: bool = False
    """The work was not finished, so its time is a lower bound."""
    ratio: str = ""

    def against(self, other: "Line") -> "Line":
        return replace(self, ratio=f"{self.seconds / other.seconds:.2f}x {other.work}")

    def __str__(self) -> str:
        bound = "at least " if self.stopped else ""
        memory = f"{self.megabytes:.0f}" if self.megabytes else ""
        ratio = self.ratio and bound + self.ratio
        return f"| {self.work} | {bound}{self.seconds:.4g} | {ratio} | {memory} | {self.notes} |"


@dataclass(frozen=True)
class Bench:
    server: str
    scale: float
    cap: float
    peers_python: str

    def rows(self, full_size: int) -> int:
        return max(round(full_size * self.scale), _LEAST_ROWS)

    @contextmanager
    def database(self, script: str) -> Iterator[tuple[str, psycopg.Connection]]:
        with scratch_database(self.server) as (address, connection):
            connection.execute(script)
            connection.execute("vacuum analyze")  # or the first reader would pay for the hint bits
            yield address, connection

    def describe_server(self) -> str:
        with psycopg.connect(self.server) as connection:
            version, jit = connection.execute("select current_setting('server_version'), pg_jit_available()").fetchone()
        return f"PostgreSQL {version} {'with' if jit else 'without'} JIT"

    def murena(self, work: str, address: str, task: Task, **options: object) -> Line:
        given = json.dumps(asdict(task)), json.dumps(options)
        return self._contest(work, address, sys.executable, "-m", "benchmarks.speed.ours", *given)

    def peer(self, name: str, address: str, task: Task) -> Line:
        given = json.dumps(asdict(task)), name, str(self.cap)
        return self._contest(name, address, self.peers_python, "-Wignore", "-m", "benchmarks.speed.peers", *given)

    def _contest(self, work: str, address: str, *command: str) -> Line:
        finished = run(address, *command)
        if finished.output is None:
            return Line(work, self.cap, finished.megabytes, "stopped by --cap", stopped=True)
        return Line(work, megabytes=finished.megabytes, **json.loads(finished.output.splitlines()[-1]))


def timed(work: str, action: Callable[[], object], repeats: int = 3) -> Line:
    """The median time."""
    seconds = []
    for _ in range(repeats):
        started = time.perf_counter()
        action()
        seconds.append(time.perf_counter() - started)
    return Line(work, statistics.median(seconds))
