"""The process that owns an embedded server: `python keeper.py BINARIES`.

It prints the server's URL, waits for a line on its input or for the end of it, then stops the server and deletes its
folder. The input ends however the parent dies, so even `kill -9` leaves nothing behind. Standard library only.
"""

import os
import pwd
import re
import signal
import stat
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

# Not "murena": search_path starts with the role's name, so users' tables would land in the models' schema.
_ROLE = "postgres"


def unprivileged() -> dict[str, Any]:
    """Arguments for `subprocess` that leave root, as which PostgreSQL refuses to run."""
    if os.geteuid() != 0:
        return {}
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


def _temporary_root() -> Path:
    """The usual temporary folder, or /tmp where that one cannot hold the server's socket."""
    usual = Path(tempfile.gettempdir()).resolve()
    # A socket's path has about 100 bytes, and this one goes unquoted into a URL and a setting.
    plain = re.fullmatch(r"[A-Za-z0-9_./-]{1,68}", str(usual))
    reachable = not unprivileged() or all(step.stat().st_mode & stat.S_IXOTH for step in (usual, *usual.parents))
    return usual if plain and reachable else Path("/tmp")


def _serve(binaries: Path, folder: Path) -> None:
    account = unprivileged()
    if account:
        os.chown(folder, account["user"], account["group"])
    data, log_path = folder / "data", folder / "log"
    # PGPORT, PGDATA and their like describe the user's own server.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PG")}
    with log_path.open("w") as log:

        def spawn(program: str, *arguments: str | Path) -> subprocess.Popen[bytes]:
            return subprocess.Popen(
                [binaries / program, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=log,
                cwd=folder,
                env=environment,
                **account,
            )

        # Trust is safe here: the folder is mode 700, and the server has no TCP port.
        if spawn("initdb", "-D", data, "-U", _ROLE, "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync").wait():
            sys.exit(log_path.read_text(errors="replace"))
        server = spawn("postgres", "-D", data, "-k", folder, "-p", "5432", "-h", "", "-c", "fsync=off")
        try:
            while spawn("pg_isready", "-h", folder, "-p", "5432", "-U", _ROLE).wait():
                if server.poll() is not None:
                    sys.exit(log_path.read_text(errors="replace"))
                time.sleep(0.02)
            print(f"postgresql://{_ROLE}@/postgres?host={folder}&port=5432", flush=True)
            sys.stdin.readline()
        finally:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            server.send_signal(signal.SIGINT)  # fast shutdown: does not wait for clients
            server.wait()


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("It was terminated."))
    with tempfile.TemporaryDirectory(prefix="murena-", dir=_temporary_root()) as private:
        _serve(Path(sys.argv[1]), Path(private))
