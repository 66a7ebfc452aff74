"""The time rule that is chosen from the data, and the guards that keep the target out of reach."""

import pytest

import murena
from murena.database.catalog import read_catalog
from murena.database.connection import engine_for, transaction
from murena.database.lineage import copies_of
from murena.database.names import find_column
from murena.mining.attributes import Attributes
from murena.mining.population import population_of
from murena.mining.survey import survey
from murena.model.options import Options
from murena.model.schema import Table

LOANS = """
    create table account (id int primary key);
    create table loan (id int primary key, account_id int references account, granted date, loss float8);
    create table payment (account_id int references account, paid date, amount float8);
    insert into account select generate_series(1, 100);
    insert into loan select id, id, date '2021-01-01' + id, random() from account;
    insert into payment select id, granted + 10 * n, random() from loan, generate_series(-3, 3) n;"""
BATCHES = """create table batch (id serial primary key, closed date);
    insert into batch (closed) select distinct paid from payment;
    alter table payment add batch_id int references batch;
    update payment set batch_id = id from batch where closed = paid; alter table payment drop paid;"""


def surveyed(db, target="loan.loss", **options):
    with transaction(engine_for(db.url), read_only=True) as session:
        return survey(session, Options(target, **options))


@pytest.mark.parametrize(
    ("change", "as_of", "words"),
    [
        ("", "granted", "come before loan.granted"),
        ("update payment set paid = paid + 31 where account_id > 1", None, "follow loan.granted"),
        ("alter table loan add updated_at date default '2021-02-01'", "granted", "come before"),
        ("alter table loan add due_on date default '2021-06-01'", "granted", "come before"),
        ("alter table payment add expires date default '2022-01-01'", "granted", "known from payment.paid"),
        ("alter table loan add born date default '2021-02-01'", "granted", "come before"),
        ("alter table loan add repaid date; update loan set repaid = granted + 9 where id < 50", "granted", "before"),
        ("alter table loan rename granted to credited", "credited", "come before loan.credited"),
        ("alter table loan rename granted to changedate", "changedate", "come before"),
        ("alter table loan drop granted", None, "no column says when"),
        ("delete from payment", "granted", "come before"),  # the other loans of an account still do
        (BATCHES, "granted", "batch.closed"),
    ],
)
def test_the_default_as_of_time_is_decided_and_printed(db, change, as_of, words):
    db.sql(LOANS + change)
    found = surveyed(db)
    assert (found.scope.as_of and found.scope.as_of.name) == as_of
    assert words in " ".join(found.notes)


@pytest.mark.parametrize(
    ("change", "flag", "choice"),
    [
        ("alter table loan add paid date; update loan set paid = granted + 15", "--as-of", {"as_of": "loan.paid"}),
        ("update loan set granted = null where id % 2 = 0", "50% of the rows lack it", {"as_of": "loan.granted"}),
        ("alter table payment add seen date; update payment set seen = paid + 15", "--time", {"time": "payment.paid"}),
    ],
)
def test_a_choice_of_time_that_matters_is_left_to_the_user(db, change, flag, choice):
    db.sql(LOANS + change)
    with pytest.raises(murena.InputError, match=flag):
        surveyed(db)
    assert flag in " ".join(murena.connect(db.url).schema("loan.loss").time)
    assert surveyed(db, **choice).scope.as_of


def test_an_edit_date_is_no_feature_under_an_as_of_time(db):
    db.sql(LOANS + "alter table account add updated_at date default '2021-02-01'")
    for as_of, is_read in (("loan.granted", False), ("none", True)):
        found = surveyed(db, as_of=as_of)
        assert bool(found.roles.of(Table("public", "account"))) == is_read


@pytest.mark.parametrize(
    ("step", "parts"), [(1, {"weekday"}), (5, {"month", "weekday"}), (100, {"month"})], ids=["days", "years", "sparse"]
)
def test_calendar_parts_are_offered_where_the_as_of_times_go_through_them(db, step, parts):
    db.sql(LOANS + f"update loan set granted = date '2021-01-01' + {step} * id")
    with transaction(engine_for(db.url), read_only=True) as session:
        found = survey(session, Options("loan.loss", as_of="loan.granted"))
        own = Attributes(session, found, population_of(session, found)).own()
    assert {value.reading for value in own} == {"number", *parts}


def test_a_far_table_gets_the_time_that_shows_least(db):
    db.sql(f"""{LOANS} alter table payment add id serial primary key;
        create table fee (payment_id int references payment, charged date, booked date);
        insert into fee select id, paid, paid + 15 from payment""")
    assert "payment.paid and fee.booked" in " ".join(surveyed(db).notes)


def test_no_time_is_borrowed_from_an_excluded_table(db):
    db.sql(LOANS + BATCHES)
    assert [ref.column.name for ref in surveyed(db, as_of="loan.granted").scope.borrowed_times] == ["closed"]
    found = surveyed(db, as_of="loan.granted", exclude="batch")
    assert not found.scope.borrowed_times
    assert "payment: timeless" in " ".join(found.notes)


@pytest.mark.parametrize(
    "condition",
    ["loan: LOSS > 0.5", 'loan: "loss" is not null', "payment: account_id in (select id from loan where loss > 0)"],
)
def test_a_filter_may_not_read_the_target(db, condition):
    db.sql(LOANS)
    with pytest.raises(murena.InputError, match="leak"):
        surveyed(db, filter=condition)
    assert surveyed(db, filter="loan: id > 10 and 'loss' <> ''").rows == 90


def test_a_link_that_would_reach_the_target_is_not_followed(db):
    db.sql(LOANS + "create view bad as select account_id from loan where loss > 0.5")
    found = surveyed(db, link="bad.account_id=account.id")
    assert {path[-1].table.name for path in found.walk.spines} == {"loan", "payment"}
    assert "bad is skipped" in found.notes[0]


VIEWS = """
    create table farm (id int primary key, acres float8, income float8, tax float8
        generated always as (income / 5) stored);
    create table old_farm () inherits (farm);
    create table sale (farm_id int, day date, income float8);
    create view harmless as select id, acres, (select sum(income) from sale where farm_id = id) as sales from farm;
    create view rich as select id from farm where income > 100;
    create view rich_count as select count(*) from rich;
    create view taxed as select id, tax::text from old_farm;
    create view dump as select id, to_jsonb(farm) from farm;
    create view renamed as select id, acres, income as "y {1}", (select acres from farm limit 1) as first,
        income as again from farm;
    create view casted as select id, coalesce(income, 0)::real as income from farm;
    create view forecast as select id, acres, (select sum(income) from sale where farm_id = id) as income from harmless;
    create view forecast_report as select avg(income) from forecast"""
READERS = {"rich", "rich_count", "taxed", "dump", "renamed", "casted"}
COLUMNS = {"farm.income", "farm.tax", "old_farm.income", "old_farm.tax", "renamed.y {1}", "renamed.again"}
COLUMNS |= {"casted.income", "taxed.tax"}


@pytest.mark.parametrize(
    ("target", "copies"),
    [
        ("farm.income", READERS | COLUMNS),
        ("renamed.y {1}", READERS | COLUMNS),
        ("casted.income", READERS | COLUMNS),
        ("forecast.income", {"forecast_report"}),
    ],
)
def test_copies_of_a_column(db, target, copies):
    db.sql(VIEWS)
    with transaction(engine_for(db.url), read_only=True) as session:
        catalog = read_catalog(session)
        found = copies_of(session, catalog, find_column(catalog, target))
    names = {each.name if isinstance(each, Table) else f"{each.table.name}.{each.name}" for each in found}
    assert names == copies - {target, target.partition(".")[0]}


def test_row_security_shows_through_views(db):
    db.sql("""create table secured (id int); alter table secured enable row level security; create table open (id int);
        create view first as select * from secured; create view second as select count(*) from first, open;
        create view barrier with (security_barrier) as select * from open where current_user = 'a';
        create view plain with (security_barrier = off) as select * from open""")
    with transaction(engine_for(db.url), read_only=True) as session:
        tables = read_catalog(session).tables
    assert {table.name for table in tables if tables[table].row_security} == {"secured", "first", "second", "barrier"}
