"""murena against Cubist on data drawn from random model trees, as one table and as related tables.

Needs the cubist package, and a role that may create databases: each data set gets its own, dropped afterwards.
"""

import argparse
from dataclasses import dataclass, replace

import numpy as np
import psycopg
from psycopg import sql
from scipy.stats import truncnorm, wilcoxon

import murena
from benchmarks.databases import scratch_database

CONTINUOUS, DISCRETE, LEVELS = 5, 4, 7
CASES_PER_LEAF = 60
NOISE = 0.001  # standard deviation of the response around its leaf's equation
HIDDEN = {"x0": "avg", "x1": "sum", "x2": "max"}  # in the relational form, these aggregates of a child table each

Columns = dict[str, np.ndarray]
Tables = dict[str, Columns]


@dataclass(frozen=True)
class Region:
    """What the path to a node has settled."""

    low: np.ndarray
    high: np.ndarray
    levels: tuple[np.ndarray, ...]
    regressed: tuple[int, ...]
    slopes: np.ndarray  # [earlier, later]: how predictors depend on those regressed before them
    coefficients: np.ndarray  # of the response on each predictor's residual
    intercept: float

    @property
    def unused(self) -> list[int]:
        return [variable for variable in range(CONTINUOUS) if variable not in self.regressed]

    def draw(self, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The continuous predictors, the discrete ones and the response of one leaf's worth of cases."""
        x = np.zeros((CASES_PER_LEAF, CONTINUOUS))
        y = random.normal(self.intercept, NOISE, CASES_PER_LEAF)
        for variable in (*self.regressed, *self.unused):
            mean = x @ self.slopes[:, variable]
            residual = truncnorm.ppf(random.random(len(x)), self.low[variable] - mean, self.high[variable] - mean)
            x[:, variable] = mean + residual
            y += self.coefficients[variable] * residual
        return x, np.column_stack([random.choice(levels, len(x)) for levels in self.levels]), y

    def regress(self, random: np.random.Generator) -> "Region":
        variable = int(random.choice(self.unused))
        later = [other for other in self.unused if other != variable]
        slopes, coefficients = self.slopes.copy(), self.coefficients.copy()
        slopes[variable, later] = random.uniform(-1, 1, len(later))
        coefficients[variable] = random.choice((-1, 1)) * random.uniform(0.5, 2)
        return replace(self, regressed=(*self.regressed, variable), slopes=slopes, coefficients=coefficients)

    def split(self, random: np.random.Generator) -> list["Region"]:
        divisible = [CONTINUOUS + index for index, levels in enumerate(self.levels) if len(levels) > 1]
        variable = int(random.choice([*range(CONTINUOUS), *divisible]))
        if variable < CONTINUOUS:
            low, high = self.low.copy(), self.high.copy()
            low[variable] = high[variable] = np.quantile(self.draw(random)[0][:, variable], random.uniform(0.3, 0.7))
            sides = [replace(self, high=high), replace(self, low=low)]
        else:
            index = variable - CONTINUOUS
            levels = random.permutation(self.levels[index])
            parts = np.split(levels, [random.integers(1, len(levels))])
            sides = [replace(self, levels=(*self.levels[:index], part, *self.levels[index + 1 :])) for part in parts]
        return [replace(side, intercept=self.intercept + random.uniform(-2, 2)) for side in sides]


def random_leaves(depth: int, random: np.random.Generator) -> list[Region]:
    """The leaves of a tree with `depth` nodes on every path. A leaf adds a line while a predictor is unused."""

    def grow(region: Region, remaining: int) -> list[Region]:
        if remaining == 1:
            return [region.regress(random) if region.unused else region]
        children = [region.regress(random)] if region.unused and random.random() < 0.5 else region.split(random)
        return [leaf for child in children for leaf in grow(child, remaining - 1)]

    everywhere = Region(
        low=np.full(CONTINUOUS, -np.inf),
        high=np.full(CONTINUOUS, np.inf),
        levels=(np.arange(LEVELS),) * DISCRETE,
        regressed=(),
        slopes=np.zeros((CONTINUOUS, CONTINUOUS)),
        coefficients=np.zeros(CONTINUOUS),
        intercept=0.0,
    )
    return grow(everywhere, depth)


def generate(depth: int, seed: int) -> tuple[Columns, np.ndarray]:
    """The predictors x0..x4 and d0..d3 and the response of one random tree, in random order."""
    random = np.random.default_rng((depth, seed))
    drawn = [leaf.draw(random) for leaf in random_leaves(depth, random)]
    order = random.permutation(len(drawn) * CASES_PER_LEAF)
    x, discrete, y = (np.concatenate(part)[order] for part in zip(*drawn, strict=True))
    columns = {f"x{index}": column for index, column in enumerate(x.T)}
    return columns | {f"d{index}": np.char.add("v", column.astype(str)) for index, column in enumerate(discrete.T)}, y


def flat(columns: Columns, target: np.ndarray) -> Tables:
    return {"t": {"id": np.arange(len(target)), **columns, "y": target}}


def relational(columns: Columns, target: np.ndarray, seed: int) -> Tables:
    """The same data, with each HIDDEN predictor spread over one to five rows of a child table."""
    random = np.random.default_rng(seed)
    tables = flat({name: column for name, column in columns.items() if name not in HIDDEN}, target)
    for name, aggregate in HIDDEN.items():
        sizes = random.integers(1, 6, len(target))
        parent = np.repeat(np.arange(len(target)), sizes)
        amount = random.normal(size=len(parent))
        shortfall = columns[name] - aggregates(parent, amount)[aggregate]
        amount += (shortfall / sizes if aggregate == "sum" else shortfall)[parent]
        tables[f"{name}_part"] = {"id": np.arange(len(parent)), "t_id": parent, "amount": amount}
    return tables


def aggregates(parent: np.ndarray, amount: np.ndarray) -> Columns:
    """Per parent; child rows come in their parents' order, and every parent has one."""
    _, starts, count = np.unique(parent, return_index=True, return_counts=True)
    total, least, most = (function.reduceat(amount, starts) for function in (np.add, np.minimum, np.maximum))
    return {"count": count, "sum": total, "avg": total / count, "min": least, "max": most}


def flattened(tables: Tables) -> Columns:
    """The predictors for a learner that reads one table: t's own, and five aggregates of each child table."""
    columns = {name: column for name, column in tables["t"].items() if name not in ("id", "y")}
    for table, child in tables.items():
        if table != "t":
            columns |= {f"{table}_{name}": value for name, value in aggregates(child["t_id"], child["amount"]).items()}
    return columns


def load(connection: psycopg.Connection, tables: Tables) -> None:
    """Create and fill the tables of either form, with their keys."""
    types = {"i": "int", "f": "float8", "U": "text"}
    keys = {"id": "primary key", "t_id": "references t"}
    for name, columns in tables.items():
        table = sql.Identifier(name)
        definitions = sql.SQL(", ").join(
            sql.SQL(f"{{}} {types[values.dtype.kind]} {keys.get(column, '')}").format(sql.Identifier(column))
            for column, values in columns.items()
        )
        connection.execute(sql.SQL("create table {} ({})").format(table, definitions))
        with connection.cursor().copy(sql.SQL("copy {} from stdin").format(table)) as copy:
            for row in zip(*(values.tolist() for values in columns.values()), strict=True):
                copy.write_row(row)
        if "t_id" in columns:
            connection.execute(sql.SQL("create index on {} (t_id)").format(table))
        connection.execute(sql.SQL("analyze {}").format(table))


def murena_predictions(url: str, tables: Tables, tests: list[np.ndarray]) -> np.ndarray:
    ids, target = tables["t"]["id"], tables["t"]["y"]
    predictions = np.full(len(target), np.nan)
    with scratch_database(url) as (scratch, connection):
        load(connection, tables)
        miner = murena.connect(scratch)
        for test in tests:
            connection.execute(
                "update t set y = s.y from unnest(%s::int[], %s::float8[]) s (id, y) where t.id = s.id",
                (ids.tolist(), np.where(test, None, target).tolist()),
            )
            miner.mine(target="t.y", name="m")
            scored = dict(connection.execute("select id, prediction from murena.m").fetchall())
            predictions[test] = [scored[key] for key in ids[test].tolist()]
    return predictions


def cubist_predictions(tables: Tables, tests: list[np.ndarray]) -> np.ndarray:
    import pandas as pd
    from cubist import Cubist

    x, target = pd.DataFrame(flattened(tables)), tables["t"]["y"]
    predictions = np.full(len(target), np.nan)
    for test in tests:
        predictions[test] = Cubist(n_committees=1, random_state=0).fit(x[~test], target[~test]).predict(x[test])
    return predictions


def errors(url: str, form: str, depth: int, seed: int, folds: int) -> list[float]:
    """The cross-validated RMSE of murena and of Cubist on one random tree."""
    columns, target = generate(depth, seed)
    tables = flat(columns, target) if form == "flat" else relational(columns, target, seed)
    tests = [np.arange(len(target)) % folds == fold for fold in range(folds)]
    both = murena_predictions(url, tables, tests), cubist_predictions(tables, tests)
    return [float(np.sqrt(np.mean((predictions - target) ** 2))) for predictions in both]


def summary(form: str, depth: object, pairs: list[list[float]]) -> str:
    ours, theirs = np.array(pairs).T
    return (
        f"| {form} | {depth} | {ours.mean():.3f} | {theirs.mean():.3f} "
        f"| {np.count_nonzero(ours < theirs)} of {len(pairs)} | {wilcoxon(ours, theirs).pvalue:.2g} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--db", required=True, metavar="URL")
    parser.add_argument("--trees", type=int, default=15, help="random trees per depth")
    parser.add_argument("--folds", type=int, default=10)
    parser.add_argument("--depths", type=int, nargs="+", default=range(4, 10))
    parser.add_argument("--forms", nargs="+", choices=("flat", "relational"), default=("flat", "relational"))
    options = parser.parse_args()
    print("| form | depth | murena RMSE | Cubist RMSE | murena wins | Wilcoxon p |")
    print("|---" * 6 + "|")
    for form in options.forms:
        every_pair = []
        for depth in options.depths:
            pairs = [errors(options.db, form, depth, seed, options.folds) for seed in range(options.trees)]
            print(summary(form, depth, pairs), flush=True)
            every_pair += pairs
        print(summary(form, "all", every_pair), flush=True)


if __name__ == "__main__":
    main()
