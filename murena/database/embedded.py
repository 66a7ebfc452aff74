"""A private, throwaway PostgreSQL for the demo and the tests."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from murena.database import keeper
from murena.database.binaries import server_binaries
from murena.errors import DatabaseError


@contextmanager
def embedded_server() -> Iterator[str]:
    """Yield the libpq URL of a fresh server. It goes, with its files, when the block or this process ends."""
    binaries = server_binaries()
    process = subprocess.Popen(
        [sys.executable, "-I", keeper.__file__, binaries],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,  # out of reach of signals sent to this process's group
    )
    try:
        assert process.stdout is not None
        if url := process.stdout.readline().strip():
            yield url
    finally:
        # A line, since a forked child may hold the pipe open.
        _, complaint = process.communicate("\n")
    if not url:
        raise DatabaseError(
            f"The embedded PostgreSQL in {binaries} did not start: {complaint.strip()}\n"
            "Remove that cause, or set MURENA_PG_BIN to the folder of another PostgreSQL's programs."
        )
