"""The rules for murena and its peers alike. The clock runs from connecting to the held-out rows' predictions."""

import json
import math
import os
import time
from collections.abc import Callable
from dataclasses import dataclass

import psycopg

HELD_OUT = 20  # one row in so many: those whose key leaves a remainder of 1

Predictions = dict[int, float | str]


@dataclass(frozen=True)
class Task:
    table: str
    key: str
    target: str
    classes: bool = False

    @property
    def held_out(self) -> str:
        return f'"{self.key}" % {HELD_OUT} = 1'


def compete(task: Task, entrant: Callable[[str], tuple[Predictions, list[str]]]) -> None:
    """Prints the entrant's time, error and notes as one line of JSON."""
    address, started = os.environ["MURENA_DB"], time.perf_counter()
    predictions, notes = entrant(address)
    seconds = time.perf_counter() - started
    with psycopg.connect(address) as connection:
        target = f'"{task.target}"::{"text" if task.classes else "float8"}'
        truth = connection.execute(f'select "{task.key}", {target} from "{task.table}" where {task.held_out}')
        pairs = [(predictions[key], value) for key, value in truth]
    if task.classes:
        error = f"error rate {sum(a != b for a, b in pairs) / len(pairs):.3f}"
    else:
        error = f"RMSE {math.sqrt(sum((a - b) ** 2 for a, b in pairs) / len(pairs)):.4g}"
    print(json.dumps({"seconds": seconds, "notes": "; ".join([error, *notes])}))
