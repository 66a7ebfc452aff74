"""Time and peak memory of a command, in a process of its own."""

import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import dataclass


@dataclass(frozen=True)
class Finished:
    seconds: float
    megabytes: float
    output: bytes | None
    """None if an alarm ended the process: its own, or that of the cap."""


def run(address: str, *command: str, cap: float | None = None) -> Finished:
    """The command finds its database in MURENA_DB, which keeps a password out of the process list."""
    started, environment = time.perf_counter(), os.environ | {"MURENA_DB": address}
    with tempfile.TemporaryFile("w+") as messages:
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=messages, env=environment) as process:
            alarm = threading.Timer(cap, os.kill, (process.pid, signal.SIGALRM))
            if cap:
                alarm.start()
            output = process.stdout.read()
            alarm.cancel()
            _, status, usage = os.wait4(process.pid, 0)
        if (code := os.waitstatus_to_exitcode(status)) not in (0, -signal.SIGALRM):
            messages.seek(0)
            sys.exit(f"{messages.read()}{' '.join(command)} failed.")
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return Finished(time.perf_counter() - started, megabytes, None if code else output)


def run_murena(address: str, *arguments: str, cap: float | None = None) -> Finished:
    return run(address, sys.executable, "-m", "murena", *arguments, cap=cap)
