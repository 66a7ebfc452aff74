"""Tests, equations and whole trees as SQL expressions over the feature columns."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from murena.compile import quoting
from murena.compile.features import feature_column
from murena.model.model import Model
from murena.model.tree import Branch, Input, Leaf, Step, Term, Test, equation, leaves_of, nodes_of

ZERO = quoting.number(0)
_INDENT = "\n    "
_WORTH_NAMING = 3.0  # uses for each row: setting a variable costs about as much as computing an input so often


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
        return _either(end.test, yes, no, indent)

    return descend(root, _INDENT)


def _either(test: Test, yes: str, no: str, indent: str) -> str:
    condition = passes(test, feature_column(test.feature))
    return yes if yes == no else f"case when {condition}{indent}then {yes}{indent}else {no} end"


class Lines:
    """A model's leaf equations. An ensemble computes much used inputs once, and its trees' root steps as one line."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self.variables: dict[str, str] = {}
        """The inputs that the lines written so far refer to, by name."""
        parted = [_part(root) if model.boosted else ((), root) for root in model.trees]
        self.common = equation(tuple(step for steps, _ in parted for step in steps), Leaf(()), model.inputs)
        self.trees = [root for _, root in parted]
        self._uses: defaultdict[int, float] = defaultdict(float)
        for root in self.trees if model.boosted else ():
            for node in nodes_of(root):
                if isinstance(node.content, Step):
                    self._uses[node.content.input] += len(node.content.slopes) * node.rows / max(root.rows, 1)

    def tree(self, root: Branch, output: int) -> str:
        """A step is written once, at its node, unless the leaves hold its input in ranges of their own."""
        inputs, narrowed = self._model.inputs, _narrowed(root)

        def descend(branch: Branch, steps: tuple[Step, ...], indent: str) -> str:
            end, steps = branch.end, steps + branch.steps
            if isinstance(end, Leaf):
                return self.line(end.values[output], equation(steps, end, inputs), output)
            here, later = _divided(steps, narrowed)
            below = _either(
                end.test, descend(end.yes, later, indent + " "), descend(end.no, later, indent + " "), indent
            )
            return quoting.total([*self._products(equation(here, Leaf(()), inputs), output), below])

        return descend(root, (), _INDENT)

    def line(self, constant: float, terms: Iterable[Term], output: int) -> str:
        return quoting.total([quoting.number(constant), *self._products(terms, output)])

    def _products(self, terms: Iterable[Term], output: int) -> list[str]:
        slopes = ((term.coefficients[output], term) for term in terms)
        return [f"{quoting.number(slope)} * {self._input(term)}" for slope, term in slopes if slope]

    def _input(self, term: Term) -> str:
        item = self._model.inputs[term.input]
        if self._uses[term.input] < _WORTH_NAMING or (term.low, term.high) != (item.low, item.high):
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
    common, others = _divided(root.steps, _narrowed(root))
    return common, replace(root, steps=others)


def _narrowed(root: Branch) -> set[int]:
    return {number for _, leaf in leaves_of(root) for number, _, _ in leaf.ranges}


def _divided(steps: tuple[Step, ...], narrowed: set[int]) -> tuple[tuple[Step, ...], tuple[Step, ...]]:
    return tuple(each for each in steps if each.input not in narrowed), tuple(
        each for each in steps if each.input in narrowed
    )
