"""Bringing a `boat` or `sql` model up to date under its frozen recipe, from the rows that changed."""

import math
from dataclasses import replace

from murena.compile import changes, fingerprints
from murena.compile.joins import Restriction
from murena.database.connection import Session
from murena.learn.hierarchy import Hierarchy
from murena.learn.ledger import Ledger
from murena.mining import baseline, boat
from murena.mining.baseline import Baseline
from murena.mining.mine import FEATURES, FINGERPRINTS, Mined, Run, phase, running
from murena.mining.population import Population
from murena.mining.recipe import Recipe
from murena.mining.survey import Survey
from murena.mining.workspace import TABLE, Workspace
from murena.model.features import refs_of
from murena.model.wording import column_name, counted, table_name

_MOST_CHANGED = 0.5  # of the rows, by all updates under one recipe
_FEW_SUSPECTS = 0.25
_MOST_STRAYS = 0.02
_MOST_HELD_OUT = 0.6


class Outgrown(Exception):
    """The recipe no longer suits the data. The message says why, and nothing has been written."""


def update(session: Session, survey: Survey, old_stem: str, stem: str) -> Mined | None:
    """None if no training row has changed. The old version's feature table is patched, and becomes the new one's."""
    if survey.training.distributed_by:
        raise Outgrown("changes to distributed tables are not followed row by row")
    session.run("savepoint murena_update")
    try:
        with running(session, survey, stem) as run:
            return _update(run, Workspace(session, old_stem))
    except Outgrown:
        session.run("rollback to savepoint murena_update; release savepoint murena_update")
        raise


def thawed(frozen: Baseline, population: Population) -> Recipe:
    """Today's rows, with the folds and the order of the classes as they were."""
    hierarchy = None
    if frozen.classes:
        pairs = frozen.label_parents
        hierarchy = Hierarchy.from_pairs(pairs, frozen.classes) if pairs else Hierarchy.flat(frozen.classes)
    training = replace(population.training, folds=frozen.folds)
    return Recipe(replace(population, training=training, hierarchy=hierarchy), frozen.features, frozen.design)


def _update(run: Run, old: Workspace) -> Mined | None:
    session, workspace, scope = run.session, run.workspace, run.survey.scope
    kept, saved, prints = (old.find(label) for label in (FEATURES, baseline.LABEL, FINGERPRINTS))
    if not (kept and saved and prints and (frozen := baseline.load(session, saved))):
        raise Outgrown("this version has no feature table to compare with")
    _check_schema(frozen, run)
    recipe, rows = thawed(frozen, run.population), run.population.rows
    with phase("changes"):
        changed = _changes(run, recipe, kept, prints)
        new, altered, gone = session.row(changes.counts(changed))
    if not new + altered + gone:
        workspace.drop_all()
        return None
    frozen = replace(frozen, changes=frozen.changes + new + altered + gone)
    if frozen.changes > _MOST_CHANGED * rows:
        raise Outgrown("most training rows have changed since its features were chosen")
    with phase("patching"):
        ledger = _patched_ledger(session, recipe, saved, kept, changed) if run.options.search == "boat" else None
        session.run(changes.patch(kept, changed, scope, len(recipe.features)))
        workspace.drop(changed)
    workspace.take_over(prints, FINGERPRINTS)
    sample = run.resume(recipe, workspace.take_over(kept, FEATURES))
    _check_values(frozen, run)
    mined = run.finish(recipe, sample, frozen, ledger)
    news = f"Of {counted(rows, 'training row')}, {new:,} are new and {altered:,} changed; {gone:,} are gone."
    return replace(mined, remarks=(news, *mined.remarks))


def _changes(run: Run, recipe: Recipe, kept: str, prints: str) -> str:
    """Features are computed again only for the rows whose fingerprints differ, unless those are many."""
    workspace, training, scope = run.workspace, recipe.population.training, run.survey.scope
    suspects = workspace.keep("suspects", TABLE, fingerprints.differing(prints, training, recipe.features))
    run.session.run(f"analyze {suspects};\n{fingerprints.patch(prints, suspects, scope)}")
    among, rows = "true", training.rows()
    if (count := run.session.value(f"select count(*) from {suspects}")) <= _FEW_SUSPECTS * recipe.population.rows:
        among = fingerprints.among(suspects, scope)
        rows = Restriction(f"{rows.condition} and {among}", count)
    today = training.select(dict(enumerate(recipe.features)), rows)
    changed = workspace.keep(
        "changes", TABLE, changes.differences(kept, among, today, scope, recipe.features, recipe.design)
    )
    workspace.drop(suspects)
    return changed


def _patched_ledger(session: Session, recipe: Recipe, saved: str, kept: str, changed: str) -> Ledger:
    ledger = boat.ledger_of(recipe)
    baseline.load_cells(session, saved, ledger)
    if not ledger.size:
        return boat.ledger_of(recipe)
    for relation, sign in ((changes.old_rows(kept, changed), -1.0), (changes.new_rows(changed), 1.0)):
        for rows in boat.chunks(session, recipe, relation):
            ledger.add(rows, ledger.cells, sign)
    return ledger


def _check_schema(frozen: Baseline, run: Run) -> None:
    survey, population = run.survey, run.population
    if replace(frozen.scope, hubs=survey.scope.hubs) != survey.scope or frozen.key_types != run.key_types:
        raise Outgrown("the key, the target's type or the time rules have changed")
    read = fingerprints.reads(replace(survey.training, folds=frozen.folds), frozen.features)
    for column in sorted(set().union(*read.values())):
        table = survey.catalog.tables.get(column.table)
        if (
            not (table and table.readable)
            or table.columns.get(column.name) != column
            or column.name in table.unreadable
        ):
            raise Outgrown(f"{column_name(column)} is gone, has another type or may no longer be read")
        if table.row_security:
            raise Outgrown(f"{table_name(column.table)} now has row security")
    for ref in (ref for feature in frozen.features for ref in refs_of(feature) if ref.column != survey.scope.target):
        if reason := survey.roles.barred.get(ref.column):
            raise Outgrown(f"{column_name(ref.column)} is now skipped ({reason})")
    if (set(frozen.classes), set(frozen.label_parents)) != (set(population.classes), set(population.label_parents)):
        raise Outgrown("the classes have changed")


def _check_values(frozen: Baseline, run: Run) -> None:
    held_out, shares = run.strays(frozen.design)
    if frozen.folds.count == 1 and not 0 < held_out < _MOST_HELD_OUT:
        raise Outgrown("too few or too many rows now fall in the held-out part")
    sampled = min(run.population.rows, run.options.sample)
    for words, before, now in zip(run.words(), frozen.strays, shares, strict=True):
        if now - before > _MOST_STRAYS + 2 * math.sqrt(before / sampled):
            raise Outgrown(f"{now:.0%} of the values of {words} lie outside those that it was mined on")
