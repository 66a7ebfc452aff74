"""Models built by hand, over a shop of customers, regions, orders, details and products."""

import random
from dataclasses import replace

from murena.model.features import Aggregate, Comparison, Condition, Graph, Ratio, Reading, Reduction, Ref, Value
from murena.model.model import Model, Profile, Validation
from murena.model.options import Options
from murena.model.schema import Arc, Column, Kind, Link, Table
from murena.model.scope import DAY, Scope
from murena.model.tree import Branch, Input, Leaf, Split, Step, Test


def column(table, name, kind=Kind.INTEGER):
    return Column(Table("public", table), name, kind)


def arc(child, parent, *, down):
    return Arc(Link((column(child, f"{parent}Id"),), (column(parent, "Id"),)), down)


def number(path, of):
    return Value(Reading.NUMBER, (Ref(path, of),))


def category(path, of):
    return Value(Reading.CATEGORY, (Ref(path, of),))


def leaf(rows, value, *steps, **fields):
    return Branch(rows, steps, Leaf(value if isinstance(value, tuple) else (value,), **fields))


def split(test, yes, no, *steps):
    return Branch(yes.rows + no.rows, steps, Split(test, yes, no))


REGION = (arc("Customer", "Region", down=False),)
ORDERS = (arc("Order", "Customer", down=True),)
DETAILS = (*ORDERS, arc("Detail", "Order", down=True))
PRODUCT = (*DETAILS, arc("Detail", "Product", down=False))
NEIGHBOURS = (*REGION, arc("Customer", "Region", down=True))

TARGET = column("Customer", "CreditLine", Kind.DECIMAL)
REVIEWED = column("Customer", "Reviewed", Kind.DATE)
PLACED = column("Order", "Placed", Kind.TIMESTAMP)
QUANTITY = number(DETAILS, column("Detail", "Quantity"))
PRICE = number(PRODUCT, column("Product", "Price", Kind.MONEY))
STATUS = category(ORDERS, column("Order", "Status", Kind.TEXT))
LATE = Condition(STATUS, Comparison.EQUAL, "late")

SCOPE = Scope(
    TARGET,
    (column("Customer", "Id"),),
    as_of=REVIEWED,
    times=(REVIEWED, PLACED),
    borrowed_times=(Ref((arc("Detail", "Order", down=False),), PLACED),),
    label_delay=30 * DAY,
    filters=((PLACED.table, "\"Status\" <> 'void'"),),
    hubs=frozenset({NEIGHBOURS}),
)
FEATURES = (
    number((), column("Customer", "Income", Kind.FLOAT)),
    category(REGION, column("Region", "Name", Kind.TEXT)),
    Aggregate(Graph(ORDERS, (LATE,)), Reduction.EXISTS),
    Aggregate(Graph(DETAILS, (LATE, Condition(PRICE, Comparison.ABOVE, 19.5)), 90 * DAY), Reduction.SUM, QUANTITY),
    Aggregate(Graph(DETAILS), Reduction.AVG, Value(Reading.PRODUCT, QUANTITY.refs + PRICE.refs)),
    Ratio(Aggregate(Graph(ORDERS, (LATE,)), Reduction.COUNT), Aggregate(Graph(ORDERS), Reduction.COUNT)),
    Aggregate(Graph(NEIGHBOURS), Reduction.AVG, number(NEIGHBOURS, TARGET)),
)
_SHARES = (0.0, 0.3, 0.3, 0.25, 0.15)
PROFILES = (
    Profile(0.46, (25000.0, 40000.0, 80000.0), shares=_SHARES),
    Profile(0.08, categories=("north", "south", "west"), shares=_SHARES),
    Profile(0.22, (0.5,), shares=(0.0, 0.7, 0.3)),
    Profile(0.12, (2.0, 10.0, 40.0), shares=_SHARES),
    Profile(0.07, (50.0, 120.0, 300.0), shares=(0.1, 0.2, 0.3, 0.25, 0.15)),
    Profile(0.03, (0.1, 0.25, 0.5), shares=_SHARES),
    Profile(0.02, (4000.0, 6000.0, 9000.0), shares=_SHARES),
)
INPUTS = (
    Input(0, low=9000.0, high=150000.0, if_null=41000.0, mean=48000.0),
    Input(1, "category", category="west", mean=0.25),
    Input(3, low=0.0, high=120.0, mean=14.0),
    Input(4, "capped", low=4.0, high=300.0, if_null=110.0, mean=130.0),
    Input(5, if_null=0.1, mean=0.2),
    Input(6, "missing", mean=0.05),
)
NO_LATE_ORDER = Test(2, 0.5)


def regression():
    punctual = split(
        Test(0, 40000.0),
        leaf(420, 1200.0, ranges=((0, 9000.0, 40000.0),)),
        split(
            Test(1, categories=("north", "south")),
            leaf(180, 2500.5, Step(0, (0.02,))),
            leaf(100, 3100.0, Step(5, (-250.0,))),
            Step(3, (4.25,)),
        ),
    )
    late = leaf(300, -150.0, Step(2, (-12.5,)), Step(4, (-900.0,)))
    calibration = tuple((100.0, 1500.0 * group, 1480.0 * group + 90, 300.0 + 60 * group) for group in range(1, 11))
    return Model(
        Options("Customer.CreditLine", exclude=("Audit", "Customer.Phone"), label_delay="30 days", time_limit=2.5),
        SCOPE,
        1000,
        FEATURES,
        PROFILES,
        INPUTS,
        (split(NO_LATE_ORDER, punctual, late, Step(0, (0.08,)), Step(1, (400.0,))),),
        Validation(
            "10-fold cross-validation",
            1000,
            {"rmse": 612.4, "mae": 455.1, "r2": 0.968},
            {"rmse": 3420.0, "mae": 2710.0, "r2": 0.0},
            calibration=calibration,
        ),
        bounds=(500.0, 20000.0),
        interval=split(NO_LATE_ORDER, leaf(700, (-800.0, 850.0)), leaf(300, (-1400.0, 1300.0))),
        notes=("Product has no time, so all its rows are visible.",),
    )


def classification():
    gold = leaf(690, (0.8, 0.15, 0.05), label="gold", probability=0.8)
    grafted = leaf(10, (0.2, 0.7, 0.1), label="silver", probability=0.7, support=0.93)
    return Model(
        Options("Customer.Tier", graft="plus"),
        replace(SCOPE, target=column("Customer", "Tier", Kind.TEXT)),
        1000,
        FEATURES[:3],
        PROFILES[:3],
        (),
        (
            split(
                NO_LATE_ORDER,
                split(Test(0, 12000.0), grafted, gold),
                leaf(300, (0.1, 0.3, 0.6), label="none", probability=0.6),
            ),
        ),
        Validation(
            "the latest 20% of the rows",
            200,
            {"accuracy": 0.755, "log_loss": 0.61},
            {"accuracy": 0.55, "log_loss": 0.99},
            confusion=((100, 4, 6), (18, 15, 12), (7, 2, 36)),
        ),
        classes=("gold", "silver", "none"),
        hierarchy=(("member", None), ("gold", "member"), ("silver", "member"), ("none", None)),
    )


def random_tree(leaves, chance):
    steps = [Step(chance.randrange(len(INPUTS)), (chance.gauss(0, 0.1),)) for _ in range(chance.randrange(3))]
    if leaves == 1:
        return leaf(chance.randrange(5, 200), chance.gauss(5000, 2000), *steps)
    feature, left = chance.randrange(len(FEATURES)), chance.randrange(1, leaves)
    profile = PROFILES[feature]
    threshold = chance.choice(profile.edges) if profile.edges else None
    test = Test(feature, threshold, profile.categories[: chance.randrange(1, 3)], chance.random() < 0.5)
    return split(test, random_tree(left, chance), random_tree(leaves - left, chance), *steps)


def with_leaves(leaves):
    root = random_tree(leaves, random.Random(leaves))
    return replace(regression(), trees=(root,), rows=root.rows)


def ensemble(trees=5, leaves=4):
    chance = random.Random(trees)
    profiles = tuple(
        replace(each, effects=tuple(each.importance * 900 * (place - 2) for place in range(len(each.shares))))
        for each in PROFILES
    )
    return replace(
        regression(),
        options=Options("Customer.CreditLine", trees=trees),
        trees=tuple(random_tree(leaves, chance) for _ in range(trees)),
        profiles=profiles,
        boosted=True,
    )
