"""A peer's entry in a contest. The arguments are the task as JSON, the peer's name and its time cap.

Nothing of murena's is imported, so the peers can have an environment of their own. Each one's peak memory
includes the imports of all.
"""

import json
import signal
import sys
import time
from collections.abc import Callable
from functools import partial

import featuretools
import lightgbm
import numpy as np
import pandas as pd
import psycopg
from lineartree import LinearTreeRegressor
from sklearn.linear_model import LinearRegression
from sklearn.utils.validation import validate_data

from benchmarks.speed.contest import HELD_OUT, Predictions, Task, compete

_COPY_HEADER, _COPY_TRAILER = 19, 2  # bytes
_SHOP_KEYS = {table: f"{table}Id" for table in ("Agent", "Product", "Customer", "Order", "Detail")}
_SHOP_LINKS = ("Agent", "Customer"), ("Customer", "Order"), ("Order", "Detail"), ("Product", "Detail")
_SHOP_TARGETS = ["CreditLine", "Churned"]

Table = tuple[pd.DataFrame, pd.Series]
"""Predictors and target, indexed by the key."""


class LinearTree(LinearTreeRegressor):
    def _validate_data(self, *arrays: object, force_all_finite: bool, **rules: object) -> object:
        """linear-tree calls this method, which scikit-learn has since turned into a function."""
        return validate_data(self, *arrays, ensure_all_finite=force_all_finite, **rules)


def fetch_floats(connection: psycopg.Connection, task: Task) -> Table:
    """By binary COPY straight into an array, the quickest way that a client has."""
    names = [column.name for column in connection.execute(f"table {task.table} limit 0").description]
    select = f"select {', '.join(f'{name}::float8' for name in names)} from {task.table}"
    data = bytearray()
    with connection.cursor().copy(f"copy ({select}) to stdout (format binary)") as copy:
        for chunk in copy:
            data += chunk
    row = np.dtype([("count", ">i2"), ("fields", [("length", ">i4"), ("value", ">f8")], len(names))])
    values = np.frombuffer(memoryview(data)[_COPY_HEADER:-_COPY_TRAILER], row)["fields"]["value"]
    frame = pd.DataFrame(values.astype(float), columns=names, copy=False)
    frame.index = frame.pop(task.key).astype(int)
    target = frame.pop(task.target)
    return frame, target


def synthesize_shop(connection: psycopg.Connection, task: Task) -> Table:
    """Deep feature synthesis with its default primitives and depth, and counts for each order status."""
    shop = featuretools.EntitySet()
    for table, key in _SHOP_KEYS.items():
        cursor = connection.execute(f'table "{table}"')
        frame = pd.DataFrame.from_records(cursor.fetchall(), columns=[each.name for each in cursor.description])
        frame = frame.astype({each.name: float for each in cursor.description if each.type_display.startswith("num")})
        if table == task.table:
            target = frame.set_index(key)[task.target].dropna()
            frame = frame.drop(columns=_SHOP_TARGETS)
        if table == "Detail":
            frame = frame.drop(columns="CustomerId")  # featuretools has no composite keys, and OrderId is unique
        shop.add_dataframe(frame, table, index=key)
    for parent, child in _SHOP_LINKS:
        shop.add_relationship(parent, _SHOP_KEYS[parent], child, _SHOP_KEYS[parent])
    shop.add_interesting_values(dataframe_name="Order", values={"Status": ["late", "paid", "returned"]})
    features, _ = featuretools.dfs(entityset=shop, target_dataframe_name=task.table)
    features.columns = [f"x{place}" for place in range(features.shape[1])]  # LightGBM refuses some characters
    return features.loc[target.index], target.astype(str).str.lower() if task.classes else target


def default_lightgbm(task: Task) -> lightgbm.LGBMModel:
    return (lightgbm.LGBMClassifier if task.classes else lightgbm.LGBMRegressor)(verbose=-1)


PEERS = {
    "featuretools and LightGBM": (synthesize_shop, default_lightgbm),
    "LightGBM": (fetch_floats, default_lightgbm),
    "linear-tree": (fetch_floats, lambda _: LinearTree(LinearRegression())),
}


def predict(task: Task, read: Callable, learner: Callable, address: str) -> tuple[Predictions, list[str]]:
    started = time.perf_counter()
    with psycopg.connect(address) as connection:
        x, y = read(connection, task)
    note = f"{x.shape[1]} features: {time.perf_counter() - started:.3f} s"
    held_out = x.index % HELD_OUT == 1
    predicted = learner(task).fit(x[~held_out], y[~held_out]).predict(x[held_out])
    return dict(zip(x.index[held_out].tolist(), predicted.tolist(), strict=True)), [note]


if __name__ == "__main__":
    given = Task(**json.loads(sys.argv[1]))
    signal.setitimer(signal.ITIMER_REAL, float(sys.argv[3]))  # the signal ends the process, even inside compiled code
    compete(given, partial(predict, given, *PEERS[sys.argv[2]]))
