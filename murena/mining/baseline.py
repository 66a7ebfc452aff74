"""What `update` starts from, in a table beside the feature table: the frozen recipe as JSON, and the ledger's cells."""

import io
import json
from collections.abc import Iterable
from dataclasses import dataclass, fields, is_dataclass
from enum import Enum
from functools import partial
from typing import Any

import numpy as np

from murena.compile.training import Folds
from murena.database.connection import Session
from murena.learn.design import Design, Regressor, Variable
from murena.learn.ledger import Cell, Ledger, Shortlist, Tally
from murena.learn.sums import Cut
from murena.mining.workspace import TABLE, Workspace
from murena.model import features, schema
from murena.model.features import Feature
from murena.model.scope import Scope
from murena.model.tree import Input

LABEL = "recipe"
_FORMAT = 1
_BEFORE_VALUE = 25  # bytes of a binary COPY of one value


@dataclass(frozen=True)
class Baseline:
    scope: Scope
    """Only ever compared, so that no SQL is run from here."""
    key_types: tuple[str, ...]
    features: tuple[Feature, ...]
    design: Design
    folds: Folds
    classes: tuple[str, ...]
    label_parents: tuple[tuple[str, str | None], ...]
    strays: tuple[float, ...]
    """For each variable, the share of the sample that fell outside its range or its categories at first."""
    changes: int = 0
    """Rows changed by all updates under this recipe."""


_TYPES: dict[str, Any] = {
    kind.__name__: kind
    for kind in (
        *(Baseline, Scope, Folds, Design, Variable, Regressor, Input, Cut, Shortlist),
        *vars(schema).values(),
        *vars(features).values(),
    )
    if isinstance(kind, type) and (is_dataclass(kind) or issubclass(kind, Enum))
}


def save(workspace: Workspace, baseline: Baseline, cells: Iterable[Cell]) -> None:
    """Row 0 is the recipe, and each other row a cell."""
    session = workspace.session
    comments = {"": "What murena update starts from: the recipe, and sums over parts of the feature table"}
    table = workspace.keep(LABEL, TABLE, "select 0 as part, ''::text as about, ''::bytea as sums limit 0", comments)
    session.run(f"alter table {table} alter sums set storage external")  # sums of floats do not compress

    def cell_row(part: int, cell: Cell) -> tuple[int, str, bytes | None]:
        tally = cell.tally
        sums = _packed(tally) if tally else None
        return part, json.dumps(_plain((cell.region, cell.count, tally and tally.shortlist))), sums

    session.insert(table, [(0, json.dumps([_FORMAT, json.dumps(_plain(baseline))]), None)])
    session.insert(table, (cell_row(part, cell) for part, cell in enumerate(cells, 1)), ["int4", "text", "bytea"])
    workspace.measure(table)


def load(session: Session, table: str) -> Baseline | None:
    """None if another release of murena wrote it in another format."""
    found, text = json.loads(session.value(f"select about from {table} where part = 0"))
    baseline: Baseline | None = _rich(json.loads(text)) if found == _FORMAT else None
    return baseline


def load_cells(session: Session, table: str, ledger: Ledger) -> None:
    """In place of the ledger's own."""
    cells = []
    for part, about in session.rows(f"select part, about from {table} where part > 0 order by part"):
        region, count, shortlist = _rich(json.loads(about))
        cells.append(Cell(region, count, shortlist and ledger.blank(shortlist)))
        if tally := cells[-1].tally:
            copied = b"".join(session.binary_rows(f"select sums from {table} where part = {part}"))
            _unpack(copied[_BEFORE_VALUE:], tally)
    ledger.exchange(ledger.cells, cells)


def _packed(tally: Tally) -> bytes:
    """The Gram matrix; then for each sheet, which bins have sums, and those sums."""
    file = io.BytesIO()
    np.save(file, tally.gram)
    for sheet in tally.sheets:
        np.save(file, filled := sheet.any(axis=2))
        np.save(file, sheet[filled])
    return file.getvalue()


def _unpack(data: bytes, tally: Tally) -> None:
    read = partial(np.load, io.BytesIO(data), allow_pickle=False)
    tally.gram[:] = read()
    for sheet in tally.sheets:
        filled = read()
        sheet[filled] = read()


def _plain(value: Any) -> Any:
    if isinstance(value, Enum):
        return {type(value).__name__: [value.value]}
    if is_dataclass(value):
        return {type(value).__name__: [_plain(getattr(value, each.name)) for each in fields(value)]}
    if isinstance(value, frozenset):
        return {"set": _plain(tuple(sorted(value)))}
    return [_plain(each) for each in value] if isinstance(value, tuple) else value


def _rich(value: Any) -> Any:
    if isinstance(value, dict):
        ((kind, parts),) = value.items()
        return frozenset(_rich(parts)) if kind == "set" else _TYPES[kind](*_rich(parts))
    return tuple(map(_rich, value)) if isinstance(value, list) else value
