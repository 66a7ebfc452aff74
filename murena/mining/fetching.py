"""Rows from the server as arrays, by binary COPY."""

from collections.abc import Iterator, Sequence

import numpy as np

from murena.compile.features import feature_column
from murena.compile.training import DRAW, FOLD, TARGET, coded, select_floats
from murena.database.connection import Session
from murena.learn.design import Floats

Categories = tuple[str, ...] | None
Fetched = tuple[Floats, Floats, list[Floats]]
"""The folds, the target and each feature."""
_HEADER, _TRAILER = 19, 2
_CHUNK_BYTES = 1 << 23


def coded_columns(classes: Sequence[str], categories: Sequence[Categories]) -> list[str]:
    """The target and each feature of a training relation as numbers."""
    features = [coded(feature_column(number), names) for number, names in enumerate(categories)]
    return [coded(TARGET, classes or None), *features]


def stream(session: Session, relation: str, columns: Sequence[str], condition: str = "true") -> Iterator[Floats]:
    """Chunks of a bounded size, each [column, row]."""
    layout = np.dtype([("count", ">i2"), ("fields", [("size", ">i4"), ("value", ">f8")], (len(columns),))])
    buffer, start = bytearray(), _HEADER

    def decoded(end: int) -> Floats:
        rows = np.frombuffer(buffer[start:end], layout)
        return np.ascontiguousarray(rows["fields"]["value"].T, np.float64)

    for row in session.binary_rows(select_floats(relation, columns, condition)):
        if len(buffer) >= _CHUNK_BYTES:
            yield decoded(len(buffer))
            buffer, start = bytearray(), 0
        buffer += row
    yield decoded(len(buffer) - _TRAILER)


def fetch(
    session: Session, relation: str, classes: Sequence[str], categories: Sequence[Categories], condition: str = "true"
) -> Fetched:
    """In the order of the rows' draws, which no query plan affects."""
    columns = [DRAW, FOLD, *coded_columns(classes, categories)]
    table = np.concatenate(list(stream(session, relation, columns, condition)), axis=1)
    folds, target, *features = table[1:].take(np.argsort(table[0], kind="stable"), axis=1)
    return folds, target, features
