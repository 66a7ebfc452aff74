"""A computation over one row's features. It runs inside a SELECT, or as a stored function that the SELECT calls."""

from collections.abc import Sequence
from dataclasses import dataclass

from murena.compile import quoting
from murena.compile.features import FeatureQuery, feature_column, key_columns
from murena.compile.joins import EVERY_ROW, Restriction, aliased, names
from murena.model.features import Reading, Ref, Value
from murena.model.model import Model

_MOST_ARGUMENTS = 100


@dataclass(frozen=True)
class Program:
    model: Model
    stages: Sequence[dict[str, str]]
    """Named float8 expressions. Each may use the feature columns and the names of earlier stages."""
    outputs: Sequence[str]
    function: str | None = None
    """The stored function to call. Without one the stages are written out, which is slow under JIT."""

    def definition(self) -> str:
        """Creates the function. PL/pgSQL keeps the expressions away from the JIT compiler."""
        kinds = {feature_column(number): feature_type(self.model, number) for number in range(len(self.model.features))}
        parameters, variables = [f"{name} {kind}" for name, kind in kinds.items()], []
        if len(kinds) > _MOST_ARGUMENTS:
            parameters = ["numbers float8[]", "texts text[]"]
            variables = [
                f"{feature_column(number)} {kind} := {array}[{place}];"
                for (array, kind), members in zip((("numbers", "float8"), ("texts", "text")), self._packed, strict=True)
                for place, number in enumerate(members, 1)
            ]
        variables += [f"{name} float8 := {sql};" for stage in self.stages for name, sql in stage.items()]
        body = "\n".join(["declare", *variables, f"begin return array[{', '.join(self.outputs)}]; end"])
        return (
            f"create or replace function {self.function}({', '.join(parameters)}) returns float8[] "
            f"language plpgsql immutable parallel safe cost 1 as {function_body(body)}"
        )

    def rows(self, restriction: Restriction = EVERY_ROW, *, truth: bool = False) -> str:
        """A FROM clause with the keys _k0, _k1, ..., the features _v0, _v1, ..., the outputs, and perhaps _truth."""
        model, query = self.model, FeatureQuery(self.model.scope, restriction)
        columns = aliased(query.key(), "_k") + aliased([query.feature(each) for each in model.features], "_v")
        if truth:
            reading = Reading.CATEGORY if model.classes else Reading.NUMBER
            columns.append(f"{query.target.value(Value(reading, (Ref((), model.scope.target),)))} as _truth")
        values = names("_v", len(model.features))
        # OFFSET 0 has each expression computed once; LATERAL still lets a key reach the tables.
        if self.function:
            unpacked = ", ".join(f"_result[{place}] as {name}" for place, name in enumerate(self.outputs, 1))
            stages = f"select {unpacked} from (select {self.function}({self._arguments(values)}) as _result offset 0) f"
        else:
            # Nested, so that each value is named once from outside: a Memoize node has a key for every mention.
            inputs = ", ".join(f"{value} as {feature_column(number)}" for number, value in enumerate(values))
            stages = f"select {inputs} offset 0"
            for stage in filter(None, self.stages):
                computed = "".join(f",\n  {sql} as {name}" for name, sql in stage.items())
                stages = f"select *{computed}\nfrom ({stages}) stage offset 0"
        return f"({query.select(columns)}) features\ncross join lateral ({stages}) outputs"

    def select(self, columns: Sequence[str], restriction: Restriction = EVERY_ROW, joined: str = "") -> str:
        """The key columns under their own names, then `columns`."""
        key = [f"_k{place} as {name}" for place, name in enumerate(key_columns(self.model.scope))]
        return f"select {', '.join([*key, *columns])}\nfrom {self.rows(restriction)}{joined}"

    @property
    def _packed(self) -> tuple[list[int], list[int]]:
        """The numeric features and the categorical ones."""
        features = list(enumerate(self.model.features))
        return [n for n, each in features if not each.is_category], [n for n, each in features if each.is_category]

    def _arguments(self, values: list[str]) -> str:
        if len(values) <= _MOST_ARGUMENTS:
            return ", ".join(values)
        numbers, texts = (", ".join(values[number] for number in members) for members in self._packed)
        return f"array[{numbers}]::float8[], array[{texts}]::text[]"


def feature_type(model: Model, number: int) -> str:
    return "text" if model.features[number].is_category else "float8"


def function_body(source: str) -> str:
    """Dollar-quoted, with a tag that no name or value inside can end."""
    tag = "body"
    while f"${tag}" in source:
        tag += "_"
    return f"${tag}$\n{source}\n${tag}$"


def unnested(labels: Sequence[str], numbers: str, columns: str) -> str:
    """A join that gives one row for each label, with its element of the array `numbers`."""
    return f"\ncross join lateral unnest({quoting.texts(labels)}, {numbers}) each({columns})"
