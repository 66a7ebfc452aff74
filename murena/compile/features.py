"""Features as one SELECT with a row for each target row. Training and scoring both use it."""

from collections.abc import Sequence

from murena.compile import quoting, values
from murena.compile.joins import EVERY_ROW, Joins, Restriction, TargetRows
from murena.compile.partials import Partial, finish
from murena.compile.scans import Scan
from murena.model.features import Aggregate, Feature, Ratio
from murena.model.scope import Scope


class FeatureQuery:
    """Collects features, sharing one scan among all those of a path, and then gives the statement."""

    def __init__(self, scope: Scope, restriction: Restriction = EVERY_ROW) -> None:
        self._scope = scope
        self._rows = TargetRows(scope, restriction)
        self.target = Joins(self._rows)
        self._scans: dict[Scan, tuple[str, dict[Partial, int]]] = {}

    def key(self) -> list[str]:
        """The key columns, under their own names."""
        return self.target.key()

    def feature(self, feature: Feature) -> str:
        """A float8 or text expression that is valid in `select`."""
        if isinstance(feature, Ratio):
            top, bottom = self.feature(feature.numerator), self.feature(feature.denominator)
            return values.tamed(f"({top} / nullif({bottom}, 0))")
        if isinstance(feature, Aggregate):
            return finish(feature, self._scope, self._partial, self.target.as_of)
        return self.target.visible_value(feature)

    def select(self, columns: Sequence[str]) -> str:
        scans = []
        for scan, (alias, partials) in self._scans.items():
            on = scan.joins_on(self.target, alias)
            scans.append(f"\nleft join ({scan.sql(self._rows, list(partials))}\n  ) {alias} on {on}")
        body = "select " + ",\n  ".join(columns) + f"\nfrom {self.target.sql()}{''.join(scans)}"
        return self._rows.preamble() + body

    def _partial(self, partial: Partial) -> str:
        alias, partials = self._scans.setdefault(Scan.of(partial, self._scope), (f"s{len(self._scans)}", {}))
        return f"{alias}.p{partials.setdefault(partial, len(partials))}"


def feature_column(number: int) -> str:
    """The column that holds a feature, in every relation that murena makes."""
    return f"_f{number + 1}"


def key_columns(scope: Scope) -> list[str]:
    return [quoting.identifier(column.name) for column in scope.key]


def select_features(scope: Scope, features: dict[int, Feature], restriction: Restriction = EVERY_ROW) -> str:
    """The key columns, and each feature in the column for its number."""
    query = FeatureQuery(scope, restriction)
    columns = [f"{query.feature(feature)} as {feature_column(number)}" for number, feature in features.items()]
    return query.select(query.key() + columns)
