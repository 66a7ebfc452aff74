"""Tests, equations and whole trees as SQL expressions over the feature columns."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from murena.compile import quoting
from murena.compile.features import feature_column
from murena.model.model import Model
from murena.model.tree import Branch, Input, Leaf, Step, Term, Test, equation, leaves_of

ZERO = quoting.number(0)


def passes(test: Test, value: str) -> str:
    """True for the rows that pass; false or NULL for the others."""
    ways = [f"{value} is null"] if test.null_passes else []
    if test.threshold is not None:
        ways.insert(0, f"{value} <= {quoting.number(test.threshold)}")
    elif test.categories:
        ways.insert(0, f"{value} in ({', '.join(map(quoting.text, test.categories))})")
    return " or ".join(ways) or "false"


def follows(test: Test, outcome: bool, columns: Sequence[str]) -> str:
    return f"({passes(test, columns[test.feature])}){'' if outcome else ' is not true'}"


def held(sql: str, low: float, high: float) -> str:
    return f"least(greatest({sql}, {quoting.number(low)}), {quoting.number(high)})"


def choose(root: Branch, answers: Iterable[str]) -> str:
    """The answer of the leaf that a row reaches. `answers` has one for each leaf, in the order of their numbers."""
    pending = iter(answers)

    def descend(branch: Branch, indent: str) -> str:
        end = branch.end
        if isinstance(end, Leaf):
            return next(pending)
        yes, no = descend(end.yes, indent + " "), descend(end.no, indent + " ")
        if yes == no:
            return yes
        test = passes(end.test, feature_column(end.test.feature))
        return f"case when {test}{indent}then {yes}{indent}else {no} end"

    return descend(root, "\n    ")


class Lines:
    """A model's leaf equations. An ensemble computes each input once, and its trees' root steps as one line."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self.variables: dict[str, str] = {}
        """The inputs that the lines written so far refer to, by name."""
        parted = [_part(root) if model.boosted else ((), root) for root in model.trees]
        self.common = equation(tuple(step for steps, _ in parted for step in steps), Leaf(()), model.inputs)
        self.trees = [root for _, root in parted]

    def equations(self, root: Branch) -> Iterator[tuple[Leaf, list[Term]]]:
        return ((leaf, equation(node.steps, leaf, self._model.inputs)) for node, leaf in leaves_of(root))

    def line(self, constant: float, terms: Iterable[Term], output: int) -> str:
        products = [
            f"{quoting.number(term.coefficients[output])} * {self._input(term)}"
            for term in terms
            if term.coefficients[output]
        ]
        return quoting.total([quoting.number(constant), *products])

    def _input(self, term: Term) -> str:
        item = self._model.inputs[term.input]
        if not self._model.boosted or (term.low, term.high) != (item.low, item.high):
            return input_value(item, term.low, term.high)
        name = f"_x{term.input + 1}"
        if name not in self.variables:
            self.variables[name] = input_value(item, item.low, item.high)
        return name


def added(terms: Iterable[str]) -> str:
    return quoting.total([f"({term})" for term in terms if term != ZERO])


def input_value(item: Input, low: float, high: float) -> str:
    value = feature_column(item.feature)
    if item.form in ("value", "capped"):
        return held(f"coalesce({value}, {quoting.number(item.if_null)})", low, high)
    test = f"{value} is null" if item.form == "missing" else f"{value} = {quoting.text(item.category or '')}"
    on, off = (quoting.number(min(max(state, low), high)) for state in (1, 0))
    return f"case when {test} then {on} else {off} end"


def _part(root: Branch) -> tuple[tuple[Step, ...], Branch]:
    """The root steps that are the same in every leaf, and the tree without them."""
    if not root.steps:
        return (), root
    narrowed = {number for _, leaf in leaves_of(root) for number, _, _ in leaf.ranges}
    common = tuple(step for step in root.steps if step.input not in narrowed)
    return common, replace(root, steps=tuple(step for step in root.steps if step.input in narrowed))
