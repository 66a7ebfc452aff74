"""Each feature's share of a prediction as SQL. murena.model.shares says how it is measured."""

from murena.compile import quoting
from murena.compile.joins import EVERY_ROW, Restriction
from murena.compile.programs import Program, unnested
from murena.compile.scoring import within_bounds
from murena.compile.trees import Lines, added, choose
from murena.model.model import Model
from murena.model.shares import leaf_shares
from murena.model.tree import Term
from murena.model.wording import ModelWording

BASE = "(base)"
HELD = "(held within the target's range)"


def share_program(model: Model, output: int = 0, function: str | None = None) -> Program:
    """Its outputs are the base, one share for each feature, and what the target's range took off or put on."""
    lines, base = Lines(model), 0.0
    parts: list[list[str]] = [[] for _ in model.features]

    def of(feature: int, terms: list[Term]) -> list[Term]:
        return [term for term in terms if model.inputs[term.input].feature == feature]

    for term in lines.common:
        item = model.inputs[term.input]
        base += term.coefficients[output] * item.mean
        parts[item.feature].append(lines.line(-term.coefficients[output] * item.mean, [term], output))
    for root in lines.trees:
        leaves = list(leaf_shares(root, model.inputs, output))
        base += leaves[0].base
        for feature in {feature for leaf in leaves for feature in leaf.constants}:
            answers = (
                lines.line(leaf.constants[feature], of(feature, leaf.terms), output)
                if feature in leaf.constants
                else lines.line(0, (), output)
                for leaf in leaves
            )
            parts[feature].append(choose(root, answers))
    shares = {"_base": quoting.number(base)} | {f"_s{number}": added(part) for number, part in enumerate(parts)}
    stages = [lines.variables, shares, {"_sum": quoting.total(list(shares))}]
    stages.append({"_held": f"{within_bounds(model, '_sum')} - _sum"})
    return Program(model, stages, [*shares, "_held"], function)


def select_shares(program: Program, restriction: Restriction = EVERY_ROW) -> str:
    """One row for each target row and term that has a share."""
    terms = [BASE, *ModelWording(program.model).features, HELD]
    shares = unnested(terms, f"array[{', '.join(program.outputs)}]", "term, share")
    return program.select(["term", "share"], restriction, f"{shares}\nwhere share <> 0 or term = {quoting.text(BASE)}")
