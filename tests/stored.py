"""Tables for the models in `models`, a way to store a model built by hand, and scoring in plain Python."""

import math
import secrets
import tempfile
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from psycopg.conninfo import conninfo_to_dict
from sqlalchemy import URL

import murena
from murena.model.tree import Leaf
from murena.model.xml import to_xml
from tests import models

OBJECTS = """select relname::text from pg_class where relnamespace::regnamespace::text ~ '^murena'
    union all select proname from pg_proc where pronamespace::regnamespace::text ~ '^murena'
    union all select nspname from pg_namespace where nspname ~ '^murena' order by 1"""
TABLES = """
    create table "Region" ("Id" int primary key, "Name" text);
    create table "Product" ("Id" int primary key, "Price" money);
    create table "Customer" ("Id" int primary key, "RegionId" int references "Region", "Income" float8,
        "Reviewed" date, "CreditLine" numeric(10, 2), "Tier" text);
    create table "Order" ("Id" int primary key, "CustomerId" int references "Customer", "Placed" timestamp,
        "Status" text);
    create table "Detail" ("Id" int primary key, "OrderId" int references "Order", "ProductId" int references "Product",
        "Quantity" int);
    insert into "Region" values (1, 'north'), (2, 'south'), (3, 'west'), (4, 'it''s $body$ \\'), (5, null);
    insert into "Product" select i, (40 * random())::numeric from generate_series(1, 20) i;
    insert into "Customer" select i, 1 + i % 5,
        case i % 23 when 0 then null when 1 then 40000 when 2 then 'NaN' when 3 then 1e300 else 16e4 * random() end,
        date '2024-03-01' + i % 90, case when i % 10 > 0 then 500 + 15000 * random() end,
        case when i % 10 > 0 then (array['gold', 'silver', 'none'])[ceil(3 * random())] end
        from generate_series(1, {0}) i;
    insert into "Order" select i, ceil({0} * random()), timestamp '2023-10-01' + random() * interval '240 days',
        (array['late', 'paid', 'paid', 'void', null])[ceil(5 * random())] from generate_series(1, 4 * {0}) i;
    insert into "Detail" select i, ceil(4 * {0} * random()), ceil(20 * random()), ceil(9 * random())
        from generate_series(1, 10 * {0}) i;
    analyze"""


def fill(db, customers=200):
    db.connection.prepare_threshold = None  # the features view changes its columns
    db.sql(TABLES.format(customers))
    return murena.connect(db.url)


@contextmanager
def role(db):
    """Its name, and a client that logs in as it."""
    name = f"murena_test_{secrets.token_hex(6)}"
    db.sql(f"create role {name} login password '{name}'")
    query = {key: str(value) for key, value in conninfo_to_dict(db.url).items() if key not in ("user", "password")}
    try:
        yield name, murena.connect(URL.create("postgresql", name, name, query=query).render_as_string(False))
    finally:
        db.sql(f"reset role; drop owned by {name} cascade; drop role {name}")


def filters_of(model):
    return [f'"{table.name}": {sql}' for table, sql in model.scope.filters]


def store(client, model, name="m", **options):
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder) / "model.xml").write_bytes(to_xml(model).encode())
        return client.import_(file, name=name, **{"filter": filters_of(model), **options})


def boosted_classes(scale=1.0):
    first = models.split(
        models.NO_LATE_ORDER,
        models.leaf(700, (scale, 0.0, -scale), models.Step(0, (0.0, 2e-5 * scale, 0.0))),
        models.leaf(300, (-scale, 0.5, scale)),
        models.Step(1, (0.3, -0.3, 0.0)),
    )
    second = models.split(models.Test(0, 60000.0), models.leaf(600, (0.1, 0.2, 0.3)), models.leaf(400, (0.4, 0.2, 0.0)))
    return replace(
        models.classification(),
        options=models.Options("Customer.Tier", trees=2),
        inputs=models.INPUTS[:2],
        trees=(first, second),
        boosted=True,
        hierarchy=(),
    )


def features_by_key(db, name="m"):
    return {key: values for key, *values in db.sql(f"select * from murena.{name}__features")}


def walk(root, values):
    """The leaf that a row reaches, and the steps on the way."""
    steps = list(root.steps)
    while not isinstance(root.end, Leaf):
        test = root.end.test
        value = values[test.feature]
        if value is None:
            passes = test.null_passes
        else:
            passes = value in test.categories if test.threshold is None else value <= test.threshold
        root = root.end.yes if passes else root.end.no
        steps += root.steps
    return root.end, steps


def output_of(model, values, output=0):
    total = 0.0
    for root in model.trees:
        leaf, steps = walk(root, values)
        total += leaf.values[output]
        for step in steps:
            item = model.inputs[step.input]
            value = values[item.feature]
            if item.form in ("category", "missing"):
                value = value == item.category
            low, high = next((ends for number, *ends in leaf.ranges if number == step.input), (item.low, item.high))
            total += step.slopes[output] * min(max(item.if_null if value is None else value, low), high)
    return total


def prediction_of(model, values):
    return min(max(output_of(model, values), model.bounds[0]), model.bounds[1])


def probabilities_of(model, values):
    outputs = [output_of(model, values, place) for place in range(len(model.classes))]
    if not model.boosted:
        return outputs
    odds = [math.exp(each - max(outputs)) for each in outputs]
    return [each / sum(odds) for each in odds]
