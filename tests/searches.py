"""Random meters with a planted tree, and ways to compare what the searches make of them."""

import random
from contextlib import contextmanager
from dataclasses import fields, is_dataclass

import pytest

from murena.database.connection import engine_for, transaction
from murena.mining.mine import mine
from murena.model.options import Options
from tests.faults import after_statements

BANDS = "case when bill < 15 then 'low' when bill < 35 then 'middle' else 'high' end"


def plant(db, seed, rows, rule=None):
    """`bill` follows the rule, or a random one, with noise; `band` is its class."""
    draw = random.Random(seed)
    tests = [f"size > {draw.uniform(2, 8)}", f"age < {draw.uniform(2, 8)}", "tariff = 'night'", "age is null"]
    first, second = draw.sample(tests, 2)
    rule = rule or (
        f"{draw.uniform(-2, 2)} * size + 0.4 * used + case when {first} then 30 - 2 * coalesce(age, 0) "
        f"when {second} then 3 * size else 0 end"
    )
    db.sql(f"""select setseed({draw.random()});
        create table meter (id int primary key, size float8, age float8, tariff text, bill float8, band text);
        create table reading (id int primary key, meter_id int references meter on delete cascade, litres float8);
        insert into meter select i, 10 * random(), case when random() > 0.15 then 10 * random() end,
            (array['day', 'flat', 'night'])[ceil(3.3 * random())] from generate_series(1, {rows}) i;
        insert into reading select i, ceil({rows} * random()), 20 * random() from generate_series(1, 2 * {rows}) i;
        create index on reading (meter_id);
        update meter m set bill = (select {rule} + 6 * random()
            from (select coalesce(sum(litres), 0) as used from reading where meter_id = m.id) r);
        update meter set band = {BANDS};
        analyze""")


def options(target, search, **more):
    other = "band" if target == "bill" else "bill"
    plain = {"exclude": (f"meter.{other}",), "depth": 1, "conditions": False, "max_leaves": 5}
    return Options(f"meter.{target}", search=search, **plain | more)


def session_on(db):
    return transaction(engine_for(db.url))


def mined(db, given):
    with session_on(db) as session:
        return mine(session, given, None)


def assert_same_model(first, second):
    for part in ("rows", "features", "inputs", "trees", "bounds", "classes", "validation", "profiles", "interval"):
        _assert_close(getattr(first, part), getattr(second, part), part)


def _assert_close(first, second, where):
    if is_dataclass(first) and type(first) is type(second):
        for each in fields(first):
            _assert_close(getattr(first, each.name), getattr(second, each.name), f"{where}.{each.name}")
    elif isinstance(first, tuple) and isinstance(second, tuple) and len(first) == len(second):
        for place, pair in enumerate(zip(first, second, strict=True)):
            _assert_close(*pair, f"{where}[{place}]")
    else:
        assert first == (pytest.approx(second, 1e-6, 1e-7) if isinstance(second, float | dict) else second), where


@contextmanager
def statements():
    """The SQL that murena sends meanwhile."""
    sent = []
    with after_statements(sent.append):
        yield sent
