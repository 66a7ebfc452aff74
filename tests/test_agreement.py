"""After a real search, the scoring view against the stored tree walked in Python over naive features."""

import math
from dataclasses import replace

import pytest

import murena
from murena.compile import quoting
from murena.model.features import Aggregate, Graph, Reading, Reduction, Ref, Value
from murena.model.schema import Arc
from murena.model.scope import Scope
from murena.model.tree import Split, leaves_of
from tests import stored
from tests.naive import Naive
from tests.worlds import FILTER, World


def plant(world, scope):
    """A step in x, and on either side of it a line on a child's sum or on the number of siblings."""
    children, parent = Arc(world.links[0], down=True), Arc(world.links[1], down=False)
    features = [
        Value(Reading.NUMBER, (Ref((), world.columns[world.home]["x"]),)),
        Aggregate(
            Graph((children,)),
            Reduction.SUM,
            Value(Reading.NUMBER, (Ref((children,), world.columns[children.table]["x"]),)),
        ),
        Aggregate(Graph((parent, replace(parent, down=True))), Reduction.COUNT),
    ]
    for row in world.rows[world.home]:
        x, total, siblings = map(Naive(world, scope, row).feature, features)
        signal = 60 + 3 * total if (x or 0) > 2 else 9 * siblings - total
        row["y"] = round(4 * world.random.gauss(signal, 1)) / 4 if world.random.random() < 0.9 else None


def add_rows_on_thresholds(world, model):
    """Copies of some target rows, with x on each threshold and one float to either side. They have no relatives."""
    x = Value(Reading.NUMBER, (Ref((), world.columns[world.home]["x"]),))
    tests = [node.content.test for _, node in model.nodes() if isinstance(node.content, Split)]
    thresholds = {test.threshold for test in tests if model.features[test.feature] == x} - {None}
    rows = world.rows[world.home]
    for threshold in sorted(thresholds):
        for value in (math.nextafter(threshold, -math.inf), threshold, math.nextafter(threshold, math.inf)):
            value = value if abs(value) >= 1e-60 else math.copysign(1e-60, value) * bool(value)
            rows += [world.row(world.home, len(rows) + n) | {"x": value, "y": None} for n in range(4)]
    return len(thresholds)


@pytest.mark.parametrize(
    ("seed", "options"),
    [
        (1, {}),
        (2, {"as_of": "none"}),
        (3, {"label_delay": "1 day"}),
        (4, {"trees": 8}),
        (5, {"filter": f"t1: {FILTER}"}),
        (6, {"search": "sql", "depth": 2}),
        (7, {"task": "classification"}),
    ],
)
def test_the_view_agrees_with_the_tree_on_every_row(db, seed, options):
    world = World(seed, size=150)
    times = [world.columns[table]["at"] for table in world.tables if table == world.home or world.pick(1, 1, 0)]
    scope = Scope(world.target, world.keys[world.home])
    plant(world, scope if "as_of" in options else replace(scope, as_of=times[0], times=tuple(times)))
    if "task" in options:
        for row in world.rows[world.home]:
            row["y"] = row["y"] and float(row["y"] > 30)
    world.create(db)
    timeless = [table for table in world.tables if table not in {time.table for time in times}]
    client = murena.connect(db.url)
    client.mine(
        f"{quoting.relation(world.home)}.y",
        name="m",
        link=world.link_options(),
        time=[f"{time.table.name}.at" for time in times],
        exclude=[f"{table.name}.{name}" for table in timeless for name in ("at", "due")],
        **{"as_of": "t0.at", "depth": 3, **options},
    )
    model = client.model("m").model
    assert add_rows_on_thresholds(world, model) or model.boosted
    world.write(db)

    key = [column.name for column in model.scope.key]
    scored = {row[2:]: row[:2] for row in db.sql(f"select prediction, leaf, {', '.join(key)} from murena.m")}
    assert len(scored) == len(world.rows[world.home])
    numbers = {id(leaf): node.number for node, leaf in leaves_of(model.trees[0])}
    for row in world.rows[world.home]:
        values = list(map(Naive(world, model.scope, row).feature, model.features))
        leaf, _ = stored.walk(model.trees[0], values)
        wanted = leaf.label if model.classes else pytest.approx(stored.prediction_of(model, values), abs=1e-6)
        assert scored[tuple(map(row.get, key))] == (wanted, None if model.boosted else numbers[id(leaf)])
