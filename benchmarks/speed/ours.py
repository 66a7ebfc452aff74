"""murena's entry in a contest. The arguments are the task and the options of `mine`, as JSON."""

import json
import logging
import sys
from functools import partial
from logging.handlers import BufferingHandler

import murena
import murena.api.mining  # the peers' imports are off the clock too
from benchmarks.speed.contest import Predictions, Task, compete


def predict(task: Task, options: dict, address: str) -> tuple[Predictions, list[str]]:
    phases, log = BufferingHandler(capacity=sys.maxsize), logging.getLogger("murena.time")
    log.setLevel(logging.DEBUG)
    log.addHandler(phases)
    client = murena.connect(address)
    mined = client.mine(f"{task.table}.{task.target}", where=f"not ({task.held_out})", **options)
    predictions = {key: prediction for key, prediction, *_ in client.predictions(mined.name, where=task.held_out)}
    size = f"{mined.trees} trees" if mined.trees > 1 else f"{mined.leaves} leaves"
    return predictions, [size, ", ".join(record.getMessage() for record in phases.buffer)]


if __name__ == "__main__":
    given = Task(**json.loads(sys.argv[1]))
    compete(given, partial(predict, given, json.loads(sys.argv[2])))
