"""Tiny farms, what is served of them, and ways to stop a run at a chosen point."""

import inspect
import logging
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import murena
from tests.stored import OBJECTS

FARMS = """
    create table farm (id int primary key, acres float8, income float8);
    create table harvest (id int primary key, farm_id int references farm, tons float8);
    insert into farm select i, 20 * random() from generate_series(1, 200) i;
    insert into harvest select i, ceil(200 * random()), 15 * random() from generate_series(1, 500) i;
    update farm set income = random() + 2 * acres
        + (select coalesce(sum(tons), 0) from harvest where farm_id = farm.id);
    analyze"""
QUICK = {"depth": 1, "conditions": False, "max_leaves": 1}
OTHERS = """from pg_stat_activity where datname = current_database() and pid <> pg_backend_pid()
    and backend_type = 'client backend'"""
_PACKAGE = str(Path(murena.__file__).parent)


def mine(source, name="m", **options):
    return murena.connect(source).mine("farm.income", name=name, **QUICK | options)


def served(db):
    """All that a run could change: objects, catalog, predictions, and the rows of each kept table."""
    tables = db.sql("""select oid::regclass from pg_class
        where relnamespace::regnamespace::text ~ '^murena' and relkind in ('r', 'm')""")
    contents = "select md5(string_agg(t::text, '' order by t::text)) from {} t"
    return db.sql(OBJECTS), {name: db.one(contents.format(name)) for (name,) in [*tables, ("murena.m",)]}


def eventually(condition):
    deadline = time.monotonic() + 20
    while not (met := condition()) and time.monotonic() < deadline:
        time.sleep(0.005)
    return met


def is_alone(db):
    """Whether every other connection ends."""
    return eventually(lambda: not db.one(f"select count(*) {OTHERS}"))


@contextmanager
def after_statements(action):
    """Calls `action(sql)` after each statement that murena sends."""
    logger, handler = logging.getLogger("murena.sql"), logging.Handler()
    level, handler.handle = logger.level, lambda record: action(record.args[1])
    logger.addHandler(handler)
    logger.setLevel(logging.DEBUG)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


@contextmanager
def before_calls(action):
    """Calls `action(code)` as this thread enters each of murena's functions."""

    def trace(frame, *_):
        if frame.f_code.co_filename.startswith(_PACKAGE) and not frame.f_code.co_flags & inspect.CO_GENERATOR:
            action(frame.f_code)

    earlier = sys.gettrace()
    sys.settrace(trace)
    try:
        yield
    finally:
        sys.settrace(earlier)
