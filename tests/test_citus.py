"""Mining and scoring on a coordinator with workers, against the same on one server."""

import secrets
from contextlib import contextmanager, suppress

import pytest
import sqlalchemy

import murena
from murena.database.connection import engine_for
from murena.errors import DatabaseError, DataError, MurenaError
from murena.resources import SQL
from tests.cluster import coordinator, distribute, explained, schema_on, watched
from tests.searches import assert_same_model, session_on

BANK = """
    select setseed(0.3);
    create table branch (branch int primary key, size float8);
    create table account (account int primary key, branch int references branch, opened date, income float8);
    create table card (account int references account, card int, fee float8, primary key (account, card));
    create table payment (account int references account, payment int, paid date, amount float8,
        primary key (account, payment));
    create table loan (account int references account, loan int, granted date, rate float8, risky boolean,
        primary key (account, loan));
    insert into branch select i, random() from generate_series(1, 5) i;
    insert into account select i, 1 + i % 5, date '2020-01-01' + (300 * random())::int, 10 * random()
        from generate_series(1, 300) i;
    insert into card select ceil(300 * random()), i, 5 * random() from generate_series(1, 400) i;
    insert into payment select ceil(300 * random()), i, date '2020-06-01' + (500 * random())::int, 9 * random()
        from generate_series(1, 2000) i;
    insert into loan select ceil(300 * random()), i, date '2020-08-01' + (500 * random())::int, random()
        from generate_series(1, 500) i;
    update loan l set rate = rate + (select case when income > 5 then 20 else income end from account a
            where a.account = l.account)
        + (select coalesce(sum(fee), 0) from card c where c.account = l.account)
        + (select coalesce(sum(amount), 0) / 3 from payment p where p.account = l.account and paid < granted);
    update loan set risky = rate > 20"""
BANK_LAYOUT = ["branch"], dict.fromkeys(["account", "card", "payment", "loan"], "account")
QUICK = {"depth": 2, "conditions": False, "max_leaves": 3, "as_of": "loan.granted"}
RATE = QUICK | {"exclude": ["loan.risky"]}
METERS = """
    insert into meter select i, size, 2 * size + (hashint4(-i) & 255) / 200.0
        from generate_series({0}, {1}) i, lateral (select (hashint4(i) & 1023) / 100.0 as size) drawn;
    insert into reading select i / 2, i, hashint8(i + 7) & 7 from generate_series(2 * {0}, 2 * {1}) i;
    update meter m set bill = bill + litres from reading r
        where r.meter = m.meter and m.meter >= {0} and reading % 2 = 0"""


@pytest.fixture(scope="module")
def cluster_url():
    with coordinator() as url:
        yield url


@pytest.fixture(scope="module")
def both(cluster_url, new_database):
    """`with both(sql, layout) as (spread, single)` has the same tables on the cluster and on one server."""

    @contextmanager
    def load(sql, layout):
        with schema_on(cluster_url) as spread, new_database() as single:
            schema = spread.one("select current_schema()")
            single.sql(f"create schema {schema}; set search_path = {schema}")
            single.sql(f"alter database {single.connection.info.dbname} set search_path = {schema}")
            spread.sql(sql)
            single.sql(f"{sql}; analyze")
            distribute(spread, *layout)
            yield spread, single

    return load


@pytest.fixture
def bank(both):
    with both(BANK, BANK_LAYOUT) as pair:
        yield pair


@pytest.fixture
def name(cluster_url):
    """For a model, which is dropped from the cluster afterwards."""
    yield (name := f"test_{secrets.token_hex(4)}")
    with suppress(MurenaError):
        murena.connect(cluster_url).drop(name)


def assert_same_on_both(pair, target, name, **options):
    mined = [murena.connect(db.url).mine(target, name=name, **options) for db in pair]
    assert mined[0].model.features
    assert_same_model(mined[0].model, mined[1].model)
    spread, single = (db.sql(f"select * from murena.{name} order by 1, 2") for db in pair)
    assert spread == [pytest.approx(row, abs=1e-6) for row in single]
    return mined[0]


def test_the_shop_gives_the_same_tree_as_on_one_server(both, name):
    layout = ['"Agent"', '"Product"'], dict.fromkeys(['"Customer"', '"Order"', '"Detail"'], "CustomerId")
    with both((SQL / "shop.sql").read_text(encoding="utf-8"), layout) as pair:
        # Only one server could go on from an agent to the other customers.
        assert assert_same_on_both(pair, "Customer.CreditLine", name, exclude=["Agent"]).leaves > 1


@pytest.mark.parametrize(
    ("target", "options"),
    [
        ("loan.rate", RATE | {"search": "sample", "sample": 300}),
        ("loan.rate", RATE | {"search": "boat", "sample": 300}),
        ("loan.rate", RATE | {"search": "sql"}),
        ("loan.rate", RATE | {"trees": 3, "loss": "absolute"}),
        ("loan.risky", QUICK | {"search": "sql", "exclude": ["loan.rate"]}),
    ],
    ids=["sample", "boat", "sql", "boosted", "classes"],
)
def test_each_search_gives_the_same_model_as_on_one_server(bank, name, target, options):
    assert_same_on_both(bank, target, name, **options)


def test_features_and_residuals_stay_beside_the_target(bank, name):
    db, _ = bank
    engine, seen = watched(db)
    kept = murena.connect(engine).mine("loan.rate", name=name, **RATE, sample=300).kept
    group = "select colocationid from pg_dist_partition where logicalrelid = %s::regclass"
    assert any("residuals" in each.name for each in kept)
    assert {db.one(group, f"murena_internal.{each.name}") for each in kept} == {db.one(group, "loan")}
    writes = [plan for sql, plan, _ in seen if sql.startswith("insert")]
    sums = [plan for sql, plan, _ in seen if "array[sum(" in sql]
    assert writes
    assert sums
    for plan in writes + sums:
        assert {node["Custom Plan Provider"] for node in plan if "Custom Plan Provider" in node} == {"Citus Adaptive"}
        assert not any("Subplans" in node for node in plan)
    for plan in sums:
        assert all(
            node["Remote Plan"][0][0]["Plan"]["Node Type"] == "Aggregate" for node in plan if "Remote Plan" in node
        )


def test_scoring_runs_on_the_workers_and_one_row_goes_to_one_shard(bank, name):
    db, _ = bank
    client = murena.connect(db.url)
    client.mine("loan.rate", name=name, **RATE)
    account, loan = db.one("select account, loan from loan where loan = 7")
    one = f"select prediction from murena.{name} where account = {account} and loan = {loan}"
    views = [f"select * from murena.{name}{suffix}" for suffix in ("", "__features", "__shares")]
    for sql, tasks in [(one, 1), *((view, 4) for view in views)]:
        assert [node["Task Count"] for node in explained(db, sql) if "Task Count" in node] == [tasks]
    expected = pytest.approx(db.one(one))
    assert db.one(f"select prediction from murena.{name}(array[{account}], array[{loan}])") == expected
    assert client.explain(name, account, loan).prediction == expected


def test_tenfold_data_sends_the_coordinator_no_more_rows(cluster_url, name):
    with schema_on(cluster_url) as db:
        db.sql("""create table meter (meter int primary key, size float8, bill float8);
            create table reading (meter int references meter, reading int, litres float8,
                primary key (meter, reading))""")
        distribute(db, [], {"meter": "meter", "reading": "meter"})
        gathered = []
        for first, last in ((1, 6000), (6001, 60_000)):
            db.sql(METERS.format(first, last))
            engine, seen = watched(db)
            options = {"search": "sql", "sample": 500, "depth": 1, "conditions": False, "max_leaves": 1}
            assert murena.connect(engine).mine("meter.bill", name=name, **options).rows == last
            gathered.append(sum(rows for *_, rows in seen))
        assert 0 < gathered[1] < 1.1 * gathered[0]  # samples are drawn by a hash, so their sizes vary a little


def test_paths_that_would_move_rows_are_skipped_and_listed(cluster_url, name):
    with schema_on(cluster_url) as db:
        db.sql(BANK)
        distribute(db, *BANK_LAYOUT)
        db.sql("""create table note (note int primary key, account int, words int);
            create table visit (visit int primary key, account int, minutes int);
            create table call (account int, call int, minutes int, primary key (account, call));
            create view large_loan as select * from loan where rate > 9""")
        db.sql("select create_distributed_table('visit', 'visit')")
        db.sql("select create_distributed_table('call', 'account', colocate_with => 'none')")
        client = murena.connect(db.url)
        links = [f"{table}.account=account.account" for table in ("note", "visit", "call")]
        options = RATE | {"depth": 3, "link": links}
        overview, notes = client.schema("loan.rate", **options), client.mine("loan.rate", name=name, **options).notes
        reasons = [reason for reason in overview.skipped.values() if reason.startswith("Citus")]
        for words in ("note is on the coordinator only", "visit.visit", "call is not co-located", "account.account"):
            assert any(words in reason for reason in reasons)
            assert any(words in note for note in notes)
        assert {table.name.partition(".")[2] for table in overview.tables} == {
            "loan",
            "account",
            "branch",
            "card",
            "payment",
        }
        assert not [table for table in overview.skipped if table[-1].isdigit()]
        with pytest.raises(DataError, match="no distribution column"):
            client.mine("large_loan.rate", key=["large_loan.loan"])


def test_a_reference_table_is_mined_without_its_distributed_children(bank):
    overview = murena.connect(bank[0].url).schema("branch.size")
    assert not overview.paths
    assert any(reason.startswith("Citus") for reason in overview.skipped.values())


def test_a_model_whose_path_would_move_rows_is_not_imported(cluster_url, both, name, tmp_path):
    with both(
        f"{BANK}; alter table card drop constraint card_account_fkey",
        (["branch"], {"account": "account", "payment": "account", "loan": "account"}),
    ) as (spread, single):
        murena.connect(single.url).mine(
            "loan.rate", out=tmp_path / "m.xml", no_store=True, link=["card.account=account.account"], **RATE
        )
        with pytest.raises(DataError, match="card is on the coordinator only"):
            murena.connect(spread.url).import_(tmp_path / "m.xml", name=name)


def test_each_worker_keeps_the_snapshot_of_its_first_statement(bank):
    db, _ = bank
    total = "select sum(income) from account"
    with session_on(db) as session:
        before = session.value(total)
        db.sql("update account set income = income + 1")
        assert session.value(total) == pytest.approx(before)
        assert session.rows("select distinct current_setting(left('jit' || loan, 3)) from loan") == [("off",)]
    assert db.one(total) == pytest.approx(before + 300)


def test_update_replaces_the_model_and_its_tables(cluster_url, name):
    with schema_on(cluster_url) as db:
        db.sql(BANK)
        distribute(db, *BANK_LAYOUT)
        client = murena.connect(db.url)
        client.mine("loan.rate", name=name, search="boat", **RATE)
        assert not client.update(name).changed
        total = f"select avg(prediction) from murena.{name}"
        before = db.one(total)
        db.sql("update loan set rate = rate + 100")
        assert client.update(name).version == 2
        assert db.one(total) == pytest.approx(before + 100)
        assert db.one(f"select to_regclass('murena_internal.{name}__v1_features')") is None


@pytest.mark.parametrize("moment", ["create table", "create or replace view"])
def test_a_lost_worker_is_a_clear_error_and_leaves_the_model_whole(bank, name, moment):
    db, _ = bank
    murena.connect(db.url).mine("loan.rate", name=name, **RATE)
    state = [
        f"select * from murena.{name} order by 1, 2",
        f"select version, xml from murena.models where name = '{name}'",
        f"select relname from pg_class where relname like '{name}%' order by 1",
    ]
    before, engine = [db.sql(sql) for sql in state], engine_for(db.url)

    @sqlalchemy.event.listens_for(engine, "before_cursor_execute")
    def lose_worker(_connection, cursor, sql, *_):
        if sql.startswith(moment):
            (run,) = cursor.execute("select citus_backend_gpid()").fetchone()
            end = f"""select count(pg_terminate_backend(pid, 5000)) from pg_stat_activity
                where application_name = 'citus_internal gpid={run}'"""
            db.sql(
                "select master_run_on_worker(array[nodename], array[nodeport], array[%s], false) "
                "from (select * from pg_dist_node where groupid > 0 limit 1) worker",
                end,
            )

    with pytest.raises(DatabaseError, match=r"Citus.*Nothing was changed|Nothing was changed.*Citus"):
        murena.connect(engine).mine("loan.rate", name=name, **RATE | {"max_leaves": 1})
    assert [db.sql(sql) for sql in state] == before
