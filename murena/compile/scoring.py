"""A model's predictions as SQL."""

from dataclasses import replace

from murena.compile import quoting
from murena.compile.joins import EVERY_ROW, Restriction
from murena.compile.programs import Program, unnested
from murena.compile.trees import Lines, added, choose, held
from murena.model.model import Model
from murena.model.tree import leaves_of

_SHORT = 3000  # characters, up to which calling a function for each row costs more than JIT could
_LEAST_EXPONENT = quoting.number(-600)  # exp() raises an error where it underflows


class Scoring:
    """The columns of the scoring view, as expressions over `program.rows()`."""

    def __init__(self, model: Model, function: str | None = None) -> None:
        self.columns: dict[str, tuple[str, str]] = {}
        """By name: the type and the expression."""
        self.probabilities = ""
        """An array with one element for each class."""
        self.model = model
        build = self._regression if not model.classes else self._softmax if model.boosted else self._class_tree
        self.program = build()
        if sum(len(sql) for stage in self.program.stages for sql in stage.values()) > _SHORT:
            self.program = replace(self.program, function=function)

    def select(self, restriction: Restriction = EVERY_ROW) -> str:
        return self.program.select([f"{sql} as {name}" for name, (_, sql) in self.columns.items()], restriction)

    def select_probabilities(self, restriction: Restriction = EVERY_ROW) -> str:
        classes = unnested(self.model.classes, self.probabilities, "label, probability")
        return self.program.select(["label", "probability"], restriction, classes)

    def _regression(self) -> Program:
        model = self.model
        inputs, (total,) = _sums(model, 1)
        stage = {"_prediction": within_bounds(model, total)}
        if not model.boosted:
            stage["_leaf"] = choose(model.trees[0], (str(node.number) for node, _ in leaves_of(model.trees[0])))
        self.columns = {
            "prediction": ("float8", "_prediction"),
            "leaf": ("integer", "null::integer" if model.boosted else "_leaf::integer"),
        }
        for side, name in enumerate(("lower", "upper")):
            stage[f"_to_{name}"] = "0"
            if model.interval:
                offsets = (quoting.number(leaf.values[side]) for _, leaf in leaves_of(model.interval))
                stage[f"_to_{name}"] = choose(model.interval, offsets)
            self.columns[name] = ("float8", f"_prediction + _to_{name}")
        return Program(model, [inputs, stage], list(stage))

    def _class_tree(self) -> Program:
        root, count = self.model.trees[0], len(self.model.classes)
        nodes, leaves = zip(*leaves_of(root), strict=True)
        self.columns = {
            "prediction": ("text", f"({quoting.texts(leaf.label for leaf in leaves)})[_place::integer]"),
            "leaf": ("integer", f"({quoting.numbers(node.number for node in nodes)})[_place::integer]::integer"),
            "probability": ("float8", f"({quoting.numbers(leaf.probability for leaf in leaves)})[_place::integer]"),
        }
        every = quoting.numbers(value for leaf in leaves for value in leaf.values)
        self.probabilities = f"({every})[(_place::integer - 1) * {count} + 1:_place::integer * {count}]"
        return Program(self.model, [{"_place": choose(root, map(str, range(1, len(leaves) + 1)))}], ["_place"])

    def _softmax(self) -> Program:
        classes = self.model.classes
        inputs, sums = _sums(self.model, len(classes))
        logits = {f"_z{place}": sql for place, sql in enumerate(sums)}
        odds = {f"_e{place}": f"exp(greatest({z} - _top, {_LEAST_EXPONENT}))" for place, z in enumerate(logits)}
        answer = {"_place": f"array_position(array[{', '.join(logits)}], _top)", "_total": quoting.total(list(odds))}
        self.columns = {
            "prediction": ("text", f"({quoting.texts(classes)})[_place::integer]"),
            "leaf": ("integer", "null::integer"),
            "probability": ("float8", "1 / _total"),
        }
        self.probabilities = f"(array[{', '.join(f'{name} / _total' for name in odds)}])"
        stages = [inputs, logits, {"_top": f"greatest({', '.join(logits)})"}, odds, answer]
        return Program(self.model, stages, [*answer, *odds])


def within_bounds(model: Model, sql: str) -> str:
    return held(sql, *model.bounds) if model.bounds else sql


def _sums(model: Model, outputs: int) -> tuple[dict[str, str], list[str]]:
    """The shared inputs, and for each output the sum over all trees."""
    lines = Lines(model)
    sums = [
        added([lines.line(0, lines.common, output), *(lines.tree(root, output) for root in lines.trees)])
        for output in range(outputs)
    ]
    return lines.variables, sums
