"""The training rows as a whole: their classes, their samples, and which of them are held out."""

import math
from dataclasses import dataclass, replace

from murena.compile import probes
from murena.compile.joins import Restriction
from murena.compile.training import Folds, Training
from murena.database.connection import Session
from murena.errors import DataError
from murena.learn.hierarchy import Hierarchy
from murena.mining.roles import Role
from murena.mining.survey import Survey
from murena.model.schema import Column
from murena.model.wording import column_name, name

LEAST_ROWS = 10
MOST_CLASSES = 500
_TEN_FOLDS, _FIVE_FOLDS = 1000, 5000  # rows, up to which a table is cross-validated
_LATEST = 0.2
_LEAST_GROUPS = 40
_LEAST_FAMILIES = 250
_PROBE_ROWS = 20_000


@dataclass(frozen=True)
class Population:
    training: Training
    rows: int
    hierarchy: Hierarchy | None
    """None for regression."""
    label_parents: tuple[tuple[str, str | None], ...] = ()
    family: float = math.inf
    """Where folds go by a parent: how many rows share the parent of a typical row."""

    @property
    def classes(self) -> tuple[str, ...]:
        return self.hierarchy.classes if self.hierarchy else ()

    def share(self, most: int, together: float = 1.0) -> float:
        """The share of the rows that all but surely gives no more than this many, when drawn so many `together`."""
        return 1.0 if self.rows <= most else max(most - 4 * math.sqrt(most * together), most / 2) / self.rows

    def sample(self, most: int, *, searchable: bool = False) -> Restriction:
        by_group = searchable and self.draws_families(most)
        share = self.share(most, self.family if by_group else 1.0)
        most += math.isqrt(round(self.family * self.rows)) if by_group else 0  # no family is larger than that
        # The limit only informs the planner. Reaching it would leave the choice of rows to the plan.
        return self.training.rows(share, min(max(most, 100), self.rows), searchable=searchable, by_group=by_group)

    def draws_families(self, most: int) -> bool:
        """The search's sample takes whole families where they are many, and so reads only a few parents' children."""
        return most / self.family >= _LEAST_FAMILIES

    def method(self) -> str:
        folds = self.training.folds
        if folds.since is not None:
            return "the latest by as-of time"
        method = f"{folds.count}-fold cross-validation" if folds.count > 1 else "a fifth of all"
        groups = ", ".join(
            f"day of {name(each.name)}" if each.kind.is_moment else name(each.name) for each in folds.groups
        )
        return f"{method}, grouped by {groups}" if groups else method


def population_of(session: Session, survey: Survey) -> Population:
    if survey.rows < LEAST_ROWS:
        passing = " and pass --where" if survey.training.where else ""
        raise DataError(
            f"{survey.rows or 'No'} rows have a value of {column_name(survey.scope.target)}{passing}, "
            f"and mining needs {LEAST_ROWS}. Add rows{', or loosen --where' if passing else ''}."
        )
    population = Population(survey.training, survey.rows, None)
    if survey.training.is_class:
        classes = _classes(session, survey)
        link = survey.hierarchy
        pairs = tuple(session.rows(probes.label_pairs(link.parent[0], link.child[0]))) if link else ()
        hierarchy = Hierarchy.from_pairs(pairs, classes) if link else Hierarchy.flat(classes)
        needed = {label for each in classes for label in hierarchy.paths[each]}
        population = replace(population, hierarchy=hierarchy, label_parents=tuple(p for p in pairs if p[0] in needed))
    folds = _folds(session, survey, population)
    parents = [path[0].link for path in survey.walk.lookups(()) if len(path) == 1 and path[0].start == folds.groups]
    family = survey.walk.grouping(parents[0])[1] if parents else math.inf
    return replace(population, training=replace(survey.training, folds=folds), family=family)


def _classes(session: Session, survey: Survey) -> list[str]:
    counts = session.rows(probes.class_counts(survey.training, MOST_CLASSES + 1))
    if len(counts) > MOST_CLASSES or len(counts) > max(20, 0.7 * survey.rows):
        many = f"more than {MOST_CLASSES}" if len(counts) > MOST_CLASSES else len(counts)
        raise DataError(
            f"{column_name(survey.scope.target)} has {many} distinct values in {survey.rows:,} rows, so it looks like "
            "an identifier or free text, not classes. Choose another target, or group its values in a view."
        )
    return [label for label, _ in sorted(counts, key=lambda row: (-row[1], row[0]))]


def _folds(session: Session, survey: Survey, population: Population) -> Folds:
    """Rows that the model will meet are later than its training rows, or share no day and no parent with them."""
    scope, probe = survey.scope, population.sample(_PROBE_ROWS)
    rows = min(survey.rows, survey.options.sample) if survey.options.search == "sample" else survey.rows
    since, share = session.row(probes.late_moment(survey.training, probe, _LATEST)) if scope.as_of else (None, 1.0)
    is_timed = since is not None and share <= 0.5
    days: list[tuple[Column, ...]] = [
        (each,) for each, role in survey.roles.of(scope.table).items() if role is Role.MOMENT
    ]
    parents = [path[0].start for path in survey.walk.lookups(()) if len(path) == 1 and not path[0].link.unique]
    parents = [columns for columns in parents if all(each.kind != "other" or len(columns) == 1 for each in columns)]
    groups: tuple[Column, ...] = ()
    if days or parents:
        seen, *counts = session.row(probes.distinct_counts(scope.table, days + parents, probe))
        sizes = dict(zip(days + parents, counts, strict=True))
        for candidates, most in ((days, 0 if is_timed else seen / 10), (parents, seen * 0.7)):
            if shared := [each for each in candidates if _LEAST_GROUPS <= sizes[each] <= most]:
                groups = max(shared, key=lambda each: sizes[each])
                break
    if is_timed:
        return Folds(1, groups, since)
    return Folds(10 if rows <= _TEN_FOLDS and survey.options.trees == 1 else 5 if rows <= _FIVE_FOLDS else 1, groups)
