"""Model files on disk."""

import os
import secrets
from pathlib import Path

from murena.errors import InputError, ModelFileError
from murena.model.xml.document import MAX_BYTES


def read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(MAX_BYTES + 1)  # enough for the reader to refuse a larger one
    except OSError as error:
        raise ModelFileError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def check_writable(path: Path) -> None:
    if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
        raise InputError(f"Cannot write {path}. Name a file in a folder that exists and that you may write to.")


def write(path: Path, text: str) -> None:
    """Whole or not at all. Devices, pipes and links are written through."""
    check_writable(path)
    in_place = path.is_symlink() or (path.exists() and not path.is_file())
    draft = path if in_place else path.with_name(f".murena-{secrets.token_hex(6)}")
    try:
        draft.write_bytes(text.encode())
        if not in_place:
            draft.replace(path)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another place.") from None
    finally:
        if not in_place:
            draft.unlink(missing_ok=True)
