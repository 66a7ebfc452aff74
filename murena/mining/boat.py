"""BOAT on a feature table: its scans, its sample and its temporary file."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache

from murena.compile.training import FOLD
from murena.database.connection import Session
from murena.errors import DataError
from murena.learn.boat import Boat
from murena.learn.design import Design
from murena.learn.entropy import Entropy
from murena.learn.guessing import Guess, guess
from murena.learn.ledger import Cell, Ledger
from murena.learn.memory import MemoryRows
from murena.learn.regression import RULES, smoti_for
from murena.learn.spill import Spill
from murena.learn.sums import Region, held_out_parts, ints
from murena.mining.fetching import coded_columns, stream
from murena.mining.recipe import Recipe
from murena.model.options import Options

_GUESSED_LEAVES = 32
_GUESSED_STEP_CHARGE = 16.0  # a step that luck gives the sample says nothing about all rows
_LEAST_ROOM = 32 << 20


def ledger_of(recipe: Recipe, cells: Sequence[Cell] = ()) -> Ledger:
    """Without cells, no row has been read yet."""
    return Ledger(_tallied(recipe.design), cells or [Cell((), recipe.population.rows)])


def chunks(session: Session, recipe: Recipe, relation: str, condition: str = "true") -> Iterator[MemoryRows]:
    design, columns = _tallied(recipe.design), coded_columns(recipe.population.classes, recipe.categories)
    for folds, target, *values in stream(session, relation, [FOLD, *columns], condition):
        yield MemoryRows.of(design, values, target, folds)


@contextmanager
def boat_over(
    session: Session, recipe: Recipe, table: str, ledger: Ledger, sample: Callable[[], MemoryRows], options: Options
) -> Iterator[Boat]:
    """`sample` is called only if a subtree has to be guessed."""
    design, population = ledger.design, recipe.population
    variables = range(len(design.variables))

    def scan(regions: Sequence[Region]) -> Iterator[MemoryRows]:
        return chunks(session, recipe, table, recipe.relation(table).within_any(regions))

    @cache
    def sampled() -> MemoryRows:
        rows = sample()
        columns = ints([*range(design.first_output), *rows.design.outputs])
        return replace(rows, design=design, table=rows.table.take(columns, axis=1)) if design.classes else rows

    @cache
    def guessed(region: Region) -> list[Guess]:
        hierarchy, leaves = population.hierarchy, min(2 * (options.max_leaves or _GUESSED_LEAVES), _GUESSED_LEAVES)
        strict = replace(RULES, step_charge=_GUESSED_STEP_CHARGE)
        criterion = Entropy(design, hierarchy, variables) if hierarchy else smoti_for(design, variables, strict)
        return guess(sampled(), criterion, region, leaves, options.seed)

    parts = held_out_parts(population.training.folds.count)
    try:
        with tempfile.TemporaryFile() as held, tempfile.TemporaryFile() as reserve:
            yield Boat(ledger, Spill(design, held), Spill(design, reserve), scan, guessed, parts, options.sample)
    except OSError as error:
        raise DataError(
            f"Cannot hold rows in a temporary file: {error.strerror}. Point TMPDIR at a folder with more room."
        ) from None


def room_to_keep(recipe: Recipe, options: Options) -> int:
    """Bytes of tallies worth storing: about what the rows take, and none where reading them all is as quick."""
    rows, bins = recipe.population.rows, recipe.design.n_bins
    if rows <= options.sample or not len(bins):
        return 0
    if recipe.population.training.folds.count > 1:  # a small table, which its many trees cut into millions of cells
        return 0
    # Empty bins are not stored.
    return max(_LEAST_ROOM, int(8 * rows * (3 + len(bins)) * bins.max() / bins.mean()))


def _tallied(design: Design) -> Design:
    """A classification tree has no lines."""
    return replace(design, regressors=()) if design.classes else design
