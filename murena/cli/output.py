"""A command's result, for a person or as JSON."""

import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass, fields, is_dataclass
from typing import Any

import click


@dataclass(frozen=True)
class Output:
    text: str
    data: Any
    notes: Sequence[str] = ()
    status: int = 0
    is_document: bool = False
    """It is meant for a file or a program, so it is UTF-8 whatever the locale."""

    def emit(self, as_json: bool = False) -> None:
        import json

        text = json.dumps(_plain(self.data), default=str) if as_json else self.text.rstrip("\n")
        if text:
            click.echo(text.encode("utf-8" if self.is_document else sys.stdout.encoding, "backslashreplace"))
        for note in self.notes:
            click.echo(note, err=True)
        if self.status:
            sys.exit(self.status)


def _plain(value: Any) -> Any:
    """JSON has no NaN or infinity."""
    if is_dataclass(value):
        return {field.name: _plain(getattr(value, field.name)) for field in fields(value)}
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
