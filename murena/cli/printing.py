"""Results in words and tables."""

from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Any

from murena.cli.output import Output
from murena.cli.running import DRIFTED, wants_colour
from murena.model import wording
from murena.model.schema import INTERNAL
from murena.model.wording import printable, rounded
from murena.report import text
from murena.results import Comparison, Evaluation, Explanation, NamedModel, Version
from murena.store import names

_MOST_CLASSES = 12  # in a confusion matrix; beyond that the commonest mistakes are listed
_MOST_LINES = 15
_NOTABLE_DRIFT = 0.1


def table(header: Sequence[str], rows: Iterable[Sequence[Any]], indent: str = "") -> str:
    """Columns of numbers are aligned to the right."""
    rows = list(rows)
    cells = [list(map(printable, header)), *([_cell(value) for value in row] for row in rows)]
    widths = [max(len(line[place]) for line in cells) for place in range(len(header))]
    numeric = [any(isinstance(row[place], int | float | Decimal) for row in rows) for place in range(len(header))]
    justify = [str.rjust if is_number else str.ljust for is_number in numeric]
    lines = (
        "  ".join(how(cell, width) for how, cell, width in zip(justify, line, widths, strict=True)) for line in cells
    )
    return "\n".join(indent + line.rstrip() for line in lines)


def mined(result: NamedModel) -> Output:
    parts = [text.tree(result.model, wants_colour()).rstrip(), text.validation(result.model).rstrip()]
    if result.leaves == 1 and not result.terms:
        parts.append("No feature helped, so every row gets the same prediction. murena schema shows what was read.")
    if result.version is None:
        parts.append(f"Mined in {result.seconds:.1f} s. Nothing was stored in the database.")
    else:
        lines = [f"Stored as {result.name}, version {result.version}, in {result.seconds:.1f} s."]
        lines += [f"  {each.kind} {INTERNAL}.{each.name}: {_size(each.size)}" for each in result.kept]
        parts.append("\n".join([*lines, f"Try: select * from {names.shown(result.name)} limit 5;"]))
    return served(result, "\n\n".join(parts))


def served(result: NamedModel, words: str) -> Output:
    shown = "name version changed rows trees leaves terms seconds validation kept missing_indexes notes differences"
    data = {field: getattr(result, field) for field in shown.split()}
    data |= {"task": result.model.task, "baseline": result.model.validation.baseline}
    notes = [f"Note: {printable(note)}" for note in result.notes]
    if result.missing_indexes:
        notes += [
            "To score single rows without scanning a table:",
            *(f"  {printable(each)}" for each in result.missing_indexes),
        ]
    return Output(words, data, notes)


def listing(versions: list[Version], what: str) -> Output:
    if not versions:
        return Output("", {what: []}, ["No model is stored. Make one with: murena mine --target TABLE.COLUMN"])
    rows = [
        [
            each.name + (" (current)" if each.is_current and what == "versions" else ""),
            *(each.version, each.target, each.rows, each.trees, each.leaves),
            next((f"{name} {rounded(each.scores[name])}" for name in ("rmse", "accuracy") if name in each.scores), ""),
            f"{each.created_at:%Y-%m-%d %H:%M %Z}",
        ]
        for each in versions
    ]
    lines = [table(["name", "version", "target", "rows", "trees", "leaves", "validation", "created"], rows)]
    lines += [
        f"Version {each.version} of {each.name} cannot score without {', '.join(each.missing_columns)}. "
        + (
            f"Restore that, or run: murena remine {each.name}"
            if each.is_current
            else "Restore that to roll back to it."
        )
        for each in versions
        if each.missing_columns
    ]
    return Output("\n".join(lines), {what: versions})


def evaluation(result: Evaluation, max_drift: float | None) -> Output:
    how = f"its recipe in {result.folds} folds" if result.folds else f"version {result.version}"
    parts = [f"{result.name}, {how}, on {result.rows:,} rows with a known target"]
    if result.scores:
        parts.append(table(list(result.scores), [list(result.scores.values())], "  "))
    if result.levels:
        rows = [[each.level, each.rows, each.accuracy, each.specificity] for each in result.levels]
        parts.append(table(["level", "rows", "accuracy", "specificity"], rows, "  "))
    if result.confusion:
        parts.append(_confusion(result.confusion))
    if notable := [[each.feature, each.psi] for each in result.drift if each.psi >= _NOTABLE_DRIFT]:
        parts.append(table(["drifted since training", "PSI"], notable[:_MOST_LINES], "  "))
    elif result.drift:
        parts.append(f"No feature has drifted much since training: the largest PSI is {result.drift[0].psi:.3f}.")
    if max_drift is not None and result.drift and (worst := result.drift[0]).psi > max_drift:
        complaint = (
            f"{worst.feature} has drifted by {worst.psi:.3f}, past {max_drift}. Run: murena update {result.name}"
        )
        return Output("\n\n".join(parts), result, [complaint], DRIFTED)
    return Output("\n\n".join(parts), result)


def comparison(result: Comparison) -> Output:
    rows = [
        [result.first, result.first_loss, result.first_wins],
        [result.second, result.second_loss, result.second_wins],
    ]
    verdict = f"{result.better} is better" if result.better else "Neither is clearly better"
    chance = f"= {result.p_value:.2g}" if result.p_value >= 1e-15 else "< 1e-15"
    test = f"Wilcoxon's signed-rank test on {result.rows:,} rows gives p {chance}"
    return Output(f"{table(['model', result.loss, 'rows won'], rows)}\n\n{verdict}: {test}.", result)


def explanation(result: Explanation) -> Output:
    key = ", ".join(f"{wording.name(name)} = {printable(value)}" for name, value in result.key.items())
    headline = f"{key}: {_cell(result.prediction)}"
    if result.lower is not None and result.upper is not None:
        headline += f" (90% interval {rounded(result.lower)} to {rounded(result.upper)})"
    if result.probability is not None:
        headline += f" (probability {result.probability:.3f})"
    parts = [headline + ("" if result.actual is None else f"; the actual value is {_cell(result.actual)}")]
    if result.path:
        parts.append(f"It is in leaf {result.leaf}, since\n  " + "\n  and ".join(result.path))
    rows: list[list[Any]] = [[result.base, None, "base: an average row"]]
    listed = result.shares[:_MOST_LINES]
    width = max((len(each.shown) for each in listed), default=0)
    rows += [[each.share, each.shown.rjust(width), each.term] for each in listed]
    if rest := result.shares[_MOST_LINES:]:
        rows.append([sum(each.share for each in rest), None, f"{len(rest)} smaller shares"])
    rows.append([sum(row[0] for row in rows), None, f"= {result.explained}"])
    parts.append(table(["share", "value", "term"], rows, "  "))
    for each in result.related:
        lines = [f"{each.selection}: {each.count:,} row{'' if each.count == 1 else 's'}"]
        if each.rows and each.columns:
            lines.append(table(each.columns, each.rows, "  "))
            lines += [f"  and {each.count - len(each.rows):,} more"] * (each.count > len(each.rows))
        parts.append("\n".join(lines))
    return Output("\n\n".join(parts), result)


def _confusion(confusion: dict[str, dict[str, int]]) -> str:
    answers = sorted({answer for row in confusion.values() for answer in row})
    if max(len(answers), len(confusion)) <= _MOST_CLASSES:
        rows = [[truth, *(row.get(answer, 0) for answer in answers)] for truth, row in confusion.items()]
        return table(["actual \\ predicted", *answers], rows, "  ")
    cells = [(truth, answer, n) for truth, row in confusion.items() for answer, n in row.items() if answer != truth]
    return table(["actual", "predicted", "rows"], sorted(cells, key=lambda cell: -cell[2])[:_MOST_LINES], "  ")


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return rounded(value)
    return "" if value is None else f"{value:,}" if isinstance(value, int) else printable(str(value))


def _size(count: int) -> str:
    return f"{count / 2**20:,.1f} MB" if count >= 2**20 else f"{count / 2**10:,.0f} kB"
