"""The compiler against a naive computation, and against changes to what a row may not see."""

from collections import Counter
from dataclasses import replace
from datetime import timedelta

import pytest

from murena.compile import quoting
from murena.compile.features import select_features
from murena.compile.joins import EVERY_ROW, Restriction
from murena.compile.partials import finish
from murena.compile.scans import Scan
from murena.model.features import Reading, Reduction, aggregates_of, refs_of
from murena.model.wording import Wording
from tests.naive import DAY, SECOND, Naive, microseconds
from tests.worlds import World

SEEDS = [*range(40), 325]  # the last has a target row without an as-of time, and children without a time
RESTRICTIONS = [EVERY_ROW, Restriction("i % 2 = 0"), Restriction("i % 2 = 0", at_most=100)]


@pytest.fixture(scope="module")
def db(new_database):
    with new_database() as database:
        database.connection.prepare_threshold = None
        database.sql("set jit = off; set timezone = 'Pacific/Chatham'")
        yield database


def drawn(seed):
    world = World(seed)
    scope = world.scope()
    return world, scope, world.features(scope, 24)


def with_hubs(scope, features):
    return replace(scope, hubs=frozenset(each.graph.path for feature in features for each in aggregates_of(feature)))


def key_of(scope, row):
    return tuple(row[column.name] for column in scope.key)


def computed(db, scope, features, restriction=EVERY_ROW):
    rows, width = db.sql(select_features(scope, dict(enumerate(features)), restriction)), len(scope.key)
    found = {row[:width]: row[width:] for row in rows}
    assert len(found) == len(rows)
    return found


def assert_same(scope, features, got, wanted):
    words = Wording(scope, features)
    assert [
        (words.feature(feature), one, other)
        for feature, one, other in zip(features, got, wanted, strict=True)
        if one != (pytest.approx(other, rel=1e-9, abs=1e-9) if isinstance(other, float) else other)
    ] == []


@pytest.mark.parametrize("seed", SEEDS)
def test_features_equal_a_naive_computation(db, seed):
    world, scope, features = drawn(seed)
    world.create(db)
    wanted = {
        key_of(scope, row): list(map(Naive(world, scope, row).feature, features)) for row in world.rows[world.home]
    }
    for shaped in (scope, with_hubs(scope, features)):
        for restriction in RESTRICTIONS:
            found = computed(db, shaped, features, restriction)
            assert found.keys() == {key for key in wanted if key[0] % 2 == 0 or not restriction.condition}
            for key, values in found.items():
                assert_same(scope, features, values, wanted[key])


def test_the_seeds_reach_every_kind_of_feature_in_every_shape_with_values_that_vary():
    seen = Counter()
    for world, scope, features in map(drawn, SEEDS):
        for feature in features:
            if len({Naive(world, scope, row).feature(feature) for row in world.rows[world.home]}) == 1:
                continue
            seen.update("target" for ref in refs_of(feature) if ref.column == scope.target)
            for aggregate in aggregates_of(feature):
                seen.update(value.reading for value in aggregate.values)
                for shaped in (scope, with_hubs(scope, features)):
                    partials = []
                    finish(aggregate, shaped, partials.append, str)
                    shape = Scan.of(partials[0], shaped).shape
                    seen.update([(aggregate.reduction, shape), (shape, "window", bool(aggregate.graph.window))])
    impossible = {(Reduction.DISTINCT, "running"), *((each, "anchor") for each in Reduction if each.needs_time)}
    wanted = {(each, shape) for each in Reduction for shape in ("anchor", "pairs", "running")} - impossible
    assert wanted | {*Reading, "target", ("pairs", "window", True), ("running", "window", True)} <= seen.keys()


def rewrite_the_future(world, scope, own):
    """Changes, removes and adds rows that come after the row's as-of time; moves later dates and unknown targets."""
    now, times = microseconds(own[scope.as_of.name]), {column.table: column.name for column in scope.times}

    def is_later(moment):
        return moment is not None and microseconds(moment) > now

    for table, rows in world.rows.items():
        fresh = [world.row(table, number) for number in range(2 * len(rows))]
        if time := times.get(table):
            stay = [row is own or not is_later(row[time]) for row in rows] + [False] * len(rows)
            rows[:] = [rows[n] if stay[n] else row for n, row in enumerate(fresh) if stay[n] or is_later(row[time])]
        for row in rows:
            row |= {name: row[name] + timedelta(days=3) for name in ("at", "due") if is_later(row[name])}
    for row in world.rows[world.home]:
        delay = 100 * DAY if scope.label_delay is None else max(scope.label_delay * SECOND, 1)
        if row["at"] is None or microseconds(row["at"]) + delay > now:
            row["y"] = world.random.random()


@pytest.mark.parametrize("seed", [seed for seed in range(100, 125) if drawn(seed)[1].as_of])
def test_what_a_row_may_not_yet_see_never_changes_its_features(db, seed):
    world, scope, features = drawn(seed)
    world.create(db)
    dated = sorted((row for row in world.rows[world.home] if row["at"]), key=lambda row: row["at"])
    own = dated[len(dated) // 2]
    before = computed(db, scope, features)
    rewrite_the_future(world, scope, own)
    world.write(db)
    for shaped in (scope, with_hubs(scope, features)):
        after = computed(db, shaped, features)
        assert after != before
        assert_same(scope, features, after[key_of(scope, own)], before[key_of(scope, own)])


def reads_targets(seed):
    _, scope, features = drawn(seed)
    return sum(ref.column == scope.target for feature in features for ref in refs_of(feature)) > 2


@pytest.mark.parametrize("seed", list(filter(reads_targets, range(200, 230))))
def test_a_rows_own_target_never_reaches_it(db, seed):
    world, scope, features = drawn(seed)
    world.create(db)
    features = [each for each in features if any(ref.column == scope.target for ref in refs_of(each))]
    for shaped in (scope, with_hubs(scope, features)):
        for key, values in computed(db, shaped, features).items():
            own = " and ".join(f"{column.name} = {part}" for column, part in zip(scope.key, key, strict=True))
            with db.connection.transaction(force_rollback=True):
                db.sql(f"update {quoting.relation(world.home)} set y = case when y is null then 77 end where {own}")
                assert_same(scope, features, computed(db, shaped, features, Restriction(own))[key], values)
