"""A tree's prediction as a base plus one share for each feature.

A node's level is the mean of its leaves' equations at the inputs' training means. A split's feature gets the change
in level on the way down, and a term's feature gets its coefficient times the input's distance from its mean.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from murena.model.tree import Branch, Input, Leaf, Route, Step, Term, equation


@dataclass(frozen=True)
class LeafShares:
    route: Route
    rows: int
    base: float
    """The root's level: the same in every leaf of a tree."""
    constants: dict[int, float]
    """By feature. They make up the whole share together with coefficient times held input for each term."""
    terms: list[Term]


def leaf_shares(root: Branch, inputs: tuple[Input, ...], output: int = 0) -> Iterator[LeafShares]:
    levels: dict[int, float] = {}

    def level(branch: Branch, above: float) -> float:
        above += sum(step.slopes[output] * inputs[step.input].mean for step in branch.steps)
        end = branch.end
        if isinstance(end, Leaf):
            found = above + end.values[output]
        else:
            yes, no, rows = level(end.yes, above), level(end.no, above), end.yes.rows + end.no.rows
            found = (yes * end.yes.rows + no * end.no.rows) / rows if rows else no
        levels[id(branch)] = found
        return found

    def descend(branch: Branch, route: Route, steps: tuple[Step, ...], sums: dict[int, float]) -> Iterator[LeafShares]:
        steps, end = steps + branch.steps, branch.end
        if isinstance(end, Leaf):
            terms, constants = equation(steps, end, inputs), dict(sums)
            for term in terms:
                item = inputs[term.input]
                constants[item.feature] = constants.get(item.feature, 0.0) - term.coefficients[output] * item.mean
            yield LeafShares(route, branch.rows, base, constants, terms)
            return
        feature = end.test.feature
        for child, passes in ((end.yes, True), (end.no, False)):
            change = sums.get(feature, 0.0) + levels[id(child)] - levels[id(branch)]
            yield from descend(child, (*route, (end.test, passes)), steps, {**sums, feature: change})

    base = level(root, 0.0)
    return descend(root, (), (), {})
