"""Find PostgreSQL's server programs, or install them from conda-forge."""

import asyncio
import fcntl
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from murena.database.keeper import unprivileged
from murena.errors import DatabaseError, InputError

OLDEST_MAJOR = 15
DOWNLOADED_MAJOR = 18
_PROGRAMS = ("postgres", "initdb", "pg_isready")
# Debian, Red Hat and Homebrew keep the server off PATH.
_PACKAGED = ("usr/lib/postgresql/*/bin", "usr/pgsql-*/bin", "opt/homebrew/opt/postgresql@*/bin")


def server_binaries() -> Path:
    """The folder in $MURENA_PG_BIN, else the newest installed server, else a downloaded one."""
    if named := os.environ.get("MURENA_PG_BIN"):
        folder = Path(named).absolute()
        if _major_version(folder) < OLDEST_MAJOR:
            raise InputError(
                f"MURENA_PG_BIN is {named!r}, which holds no PostgreSQL {OLDEST_MAJOR} or later that an unprivileged "
                f"user can run. Set it to the folder of {', '.join(_PROGRAMS)}, or unset it."
            )
        return folder
    versions = {folder: _major_version(folder) for folder in _installed_folders()}
    if usable := [folder for folder, major in versions.items() if major >= OLDEST_MAJOR]:
        return max(usable, key=versions.__getitem__)
    return downloaded_binaries(_cache_folder())


def downloaded_binaries(cache: Path) -> Path:
    """Install conda-forge's PostgreSQL under `cache`, unless it is there already."""
    prefix = cache / f"postgresql-{DOWNLOADED_MAJOR}"
    # A prefix cannot be moved, so it is built in place and marked when whole.
    marker = prefix / "installed"
    umask = os.umask(0o022)  # the server may run as another user
    try:
        cache.mkdir(parents=True, exist_ok=True)
        with (cache / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not marker.exists():
                print(f"Installing PostgreSQL {DOWNLOADED_MAJOR} from conda-forge into {prefix}", file=sys.stderr)
                shutil.rmtree(prefix, ignore_errors=True)
                asyncio.run(_install(prefix, cache / "downloads"))
                marker.touch()
    except Exception as error:  # rattler's errors have no common base
        raise DatabaseError(
            f"Could not install PostgreSQL from conda-forge into {cache}: {error}. "
            f"Install PostgreSQL {OLDEST_MAJOR} or later, or set MURENA_PG_BIN to the folder of its programs."
        ) from error
    finally:
        os.umask(umask)
    return prefix / "bin"


async def _install(prefix: Path, downloads: Path) -> None:
    from rattler import Gateway, VirtualPackage, install, solve  # slow to load, and needed once per machine

    try:
        records = await solve(
            ["conda-forge"],
            [f"postgresql={DOWNLOADED_MAJOR}"],
            gateway=Gateway(cache_dir=downloads / "index"),
            virtual_packages=VirtualPackage.detect(),
        )
        await install(records, target_prefix=prefix, cache_dir=downloads / "packages", show_progress=False)
    finally:
        shutil.rmtree(downloads, ignore_errors=True)


def _cache_folder() -> Path:
    if os.geteuid() == 0:
        return Path("/var/cache/murena")  # root's home is closed to the user that runs the server
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "murena"


def _installed_folders() -> list[Path]:
    on_path = [Path(found).resolve().parent for found in map(shutil.which, ("postgres", "pg_config")) if found]
    return on_path + [folder for pattern in _PACKAGED for folder in Path("/").glob(pattern)]


def _major_version(folder: Path) -> int:
    """0 where the programs are incomplete, or the server's user cannot run them."""
    if not all(shutil.which(folder / program) for program in _PROGRAMS):
        return 0
    try:
        banner = subprocess.check_output(
            [folder / "postgres", "--version"], text=True, stderr=subprocess.DEVNULL, cwd="/", **unprivileged()
        )
    except (OSError, subprocess.CalledProcessError):
        return 0
    match = re.search(r"\(PostgreSQL\) (\d+)", banner)
    return int(match[1]) if match else 0
