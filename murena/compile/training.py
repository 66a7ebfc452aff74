"""Training rows: which they are, how they are sampled and dealt into folds, and their features side by side."""

from collections.abc import Sequence
from dataclasses import dataclass

from murena.compile import quoting, values
from murena.compile.features import FeatureQuery, feature_column
from murena.compile.joins import Restriction
from murena.model.features import Feature
from murena.model.schema import Column, Kind
from murena.model.scope import BLOCKS, Scope

DRAW, FOLD, TARGET, RESIDUAL = "_draw", "_fold", "_target", "_residual"
"""Columns of the relations that murena keeps, beside the key and the features."""


@dataclass(frozen=True)
class Folds:
    """Rows are held out in `count` parts, by a hash of `groups` (dates by their day), or from a time on."""

    count: int
    groups: tuple[Column, ...] = ()
    since: float | None = None


@dataclass(frozen=True)
class Training:
    """Its expressions are over the target table's own columns, behind an optional alias."""

    scope: Scope
    where: str | None
    is_class: bool
    seed: int
    folds: Folds = Folds(0)
    distributed_by: Column | None = None
    """On Citus, where a LIMIT or an OFFSET would bring the rows to the coordinator."""

    def target(self, alias: str = "") -> str:
        read = values.as_category if self.is_class else values.as_number
        return read(_name(self.scope.target, alias), self.scope.target.kind)

    def condition(self) -> str:
        return quoting.every([quoting.user_condition(self.where) if self.where else "", f"{self.target()} is not null"])

    def draw(self, alias: str = "") -> str:
        """A number from 0 to 1 that depends only on the key and the seed."""
        return _fraction(_hash(self.scope.key, alias, self.seed))

    def fold(self, alias: str = "") -> str:
        """A row's block, from 1. A single held-out part is every fifth block from the first."""
        folds, as_of = self.folds, self.scope.as_of
        number = f"({self._group_hash(alias, self.seed + 1)} & {2**53 - 1})"
        if folds.since is None or as_of is None:
            return f"(1 + {number} % {BLOCKS})::int"
        is_late = f"{values.as_seconds(_name(as_of, alias), as_of.kind)} >= {quoting.number(folds.since)}"
        late, early = f"{number} % {BLOCKS // 5} * 5", f"{number} % {BLOCKS * 4 // 5} * 5 / 4 + 1"
        return f"(1 + case when {is_late} then {late} else {early} end)::int"

    def in_outer_fold(self, fold: int, folds: int) -> str:
        """For cross-validating a whole run: groups stay together, by another hash than that of the run's own folds."""
        return f"({self._group_hash('', self.seed + 2)} & {2**53 - 1}) % {folds} = {fold}"

    def rows(
        self, share: float = 1.0, at_most: int | None = None, *, searchable: bool = False, by_group: bool = False
    ) -> Restriction:
        """A sample. A `searchable` one leaves out the single held-out part, if there is one."""
        draw = _fraction(self._group_hash("", self.seed)) if by_group else self.draw()
        conditions = [f"{draw} < {quoting.number(share)}" if share < 1 else "", self.condition()]
        if searchable and self.folds.count == 1:
            conditions.append(f"{self.fold()} % 5 <> 1")
        return Restriction(quoting.every(conditions), None if self.distributed_by else at_most)

    def select(self, features: dict[int, Feature], rows: Restriction) -> str:
        """The key, DRAW, FOLD, TARGET and each feature in the column for its number."""
        query, scope = FeatureQuery(self.scope, rows), self.scope
        for column in (scope.target, *self.folds.groups, *filter(None, [scope.as_of])):
            alias = query.target.column((), column).partition(".")[0] + "."
        columns = [
            f"{self.draw(alias)} as {DRAW}",
            f"{self.fold(alias)} as {FOLD}",
            f"{self.target(alias)} as {TARGET}",
        ]
        columns += [f"{query.feature(feature)} as {feature_column(number)}" for number, feature in features.items()]
        return query.select(query.key() + columns)

    def _group_hash(self, alias: str, seed: int) -> str:
        """A row without a group is one by itself."""
        groups, alone = self.folds.groups, _hash(self.scope.key, alias, seed)
        return f"coalesce({_hash(groups, alias, seed, by_day=True)}, {alone})" if groups else alone


def coded(sql: str, categories: Sequence[str] | None) -> str:
    """A number as it is, and a category as its bin."""
    if categories is None:
        return sql
    if len(categories) <= 4:
        listed = "".join(f" when {sql} = {quoting.text(each)} then {code}" for code, each in enumerate(categories, 1))
        return f"case{listed} when {sql} is not null then {len(categories) + 1} end"
    other = f"case when {sql} is not null then {len(categories) + 1} end"
    return f"coalesce(array_position({quoting.texts(categories)}, {sql}), {other})"


def select_floats(relation: str, columns: Sequence[str], condition: str = "true") -> str:
    """Rows of one width in COPY's binary format: nothing but float8, with NaN for NULL."""
    floats = ", ".join(f"coalesce(({column})::float8, 'NaN')" for column in columns)
    return f"select {floats} from {relation} r where {condition}"


def day_of(column: Column, alias: str = "") -> str:
    return f"floor({values.as_seconds(_name(column, alias), column.kind)} / 86400)"


def _fraction(hashed: str) -> str:
    return f"(({hashed} & {2**53 - 1})::float8 / {quoting.number(2**53)})"


def _name(column: Column, alias: str) -> str:
    return alias + quoting.identifier(column.name)


def _hash(columns: Sequence[Column], alias: str, seed: int, *, by_day: bool = False) -> str:
    hashed = str(seed)
    for column in columns:
        name = _name(column, alias)
        if column.kind is Kind.INTEGER:
            hashed = f"hashint8extended({name}, {hashed})"
        elif column.kind.is_moment:
            moment = day_of(column, alias) if by_day else values.as_seconds(name, column.kind, "0")
            hashed = f"hashfloat8extended({moment}, {hashed})"
        else:
            hashed = f'hashtextextended({name}::text collate "C", {hashed})'
    return hashed
