"""What has changed since a feature table was written, found and applied inside the server."""

from collections.abc import Sequence

from murena.compile import quoting
from murena.compile.features import feature_column, key_columns
from murena.compile.training import DRAW, FOLD, TARGET
from murena.learn.design import Design
from murena.model.features import Feature, Reduction, aggregates_of
from murena.model.scope import Scope

_PLACE = "_place"
_ROUNDED = (Reduction.SUM, Reduction.AVG, Reduction.SPREAD)  # their last bits depend on the order of the rows
_OF_VALUE, _OF_SPREAD = 1e-12, 1e-9


def differences(kept: str, among: str, today: str, scope: Scope, features: Sequence[Feature], design: Design) -> str:
    """For each key whose row differs: where the old row lies, if there is one, and the new row, or NULLs.

    `today` has the rows that meet the condition `among`, and no others are compared.
    """
    tests = [f"o.{column} is distinct from n.{column}" for column in (FOLD, TARGET)]
    scales = {each.input.feature: each.scale for each in design.regressors if each.input.form == "value"}
    for number, feature in enumerate(features):
        old, new = (f"{side}.{feature_column(number)}" for side in "on")
        tests.append(f"{old} is distinct from {new}")
        if any(aggregate.reduction in _ROUNDED for aggregate in aggregates_of(feature)):
            slack = f"{quoting.number(_OF_VALUE)} * abs({old}) + {quoting.number(_OF_SPREAD * scales.get(number, 0))}"
            tests[-1] += f" and coalesce(abs({old} - {new}) > {slack}, true)"
    same_key = quoting.every(f"o.{column} = n.{column}" for column in key_columns(scope))
    rows = f"(select ctid as {_PLACE}, * from {kept} where {among}) o full join ({today}) n on {same_key}"
    return f"select o.{_PLACE}, n.* from {rows} where {' or '.join(tests)}"


def counts(changes: str) -> str:
    """The rows that are new, changed and gone."""
    kinds = (f"{_PLACE} is null", f"{_PLACE} is not null and {DRAW} is not null", f"{DRAW} is null")
    return f"select {', '.join(f'count(*) filter (where {kind})' for kind in kinds)} from {changes}"


def old_rows(kept: str, changes: str) -> str:
    return f"(select * from {kept} where {_among(changes)})"


def new_rows(changes: str) -> str:
    return f"(select * from {changes} where {DRAW} is not null)"


def patch(kept: str, changes: str, scope: Scope, features: int) -> str:
    columns = ", ".join([*key_columns(scope), DRAW, FOLD, TARGET, *map(feature_column, range(features))])
    return (
        f"delete from {kept} where {_among(changes)};\n"
        f"insert into {kept} ({columns}) select {columns} from {new_rows(changes)} n"
    )


def strays(relation: str, design: Design) -> str:
    """The share of the rows in fold 1; and for each variable, the share with a value that the design lacks."""
    lines = {each.input.feature: each.input for each in design.regressors if each.input.form == "value"}
    tests = []
    for number, variable in enumerate(design.variables):
        value = feature_column(number)
        if variable.categories is not None:
            tests.append(f"{value} <> all({quoting.texts(variable.categories)})")
        elif line := lines.get(number):
            tests.append(f"{value} not between {quoting.number(line.low)} and {quoting.number(line.high)}")
        else:
            tests.append("false")
    held_out, *shares = (
        f"count(*) filter (where {test}) / greatest(count(*), 1)::float8" for test in [f"{FOLD} % 5 = 1", *tests]
    )
    return f"select {held_out}, array[{', '.join(shares)}]::float8[] from {relation} r"


def _among(changes: str) -> str:
    return f"ctid = any(array(select {_PLACE} from {changes} where {_PLACE} is not null))"
