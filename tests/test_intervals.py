"""`discretize` on a database: counts from SQL, binning on the server, and the expression to paste."""

import subprocess
import sys

import numpy as np
import pytest

import murena
from murena.learn.discretization import discretize
from murena.mining import discretize as counting

PATIENTS = """
    create table patient as select age, age + random() as exact, date '2020-01-01' + age as seen, 'x' || i as note,
        age::numeric::money as fee, case when random() < (case when age < 40 then 0.1 else 0.8 end) then 'ill'
            else 'well' end
        as state from (select i, floor(80 * random())::int age from generate_series(1, {}) i) drawn;
    insert into patient (age, exact, state) values (null, 'NaN', 'ill'), (5, 5, null)"""


@pytest.fixture
def client(db):
    db.sql(PATIENTS.format(3000))
    return murena.connect(db.url)


@pytest.mark.parametrize("criterion", ["bic", "mdlp", "chi-square"])
def test_cuts_equal_those_from_the_rows_themselves(db, client, criterion):
    rows = db.sql("select exact, state from patient where exact < 70 and state is not null order by 1")
    counts = np.array([[[state == "ill", state == "well"] for _, state in rows]])
    wanted = discretize([value for value, _ in rows], counts, criterion)
    found = client.discretize("patient.state", "patient.exact", criterion=criterion, where="exact < 70 -- the young")
    assert found.cuts == list(wanted.cuts)
    assert [each.rows for each in found.intervals] == wanted.counts.sum(axis=1).tolist()


@pytest.mark.parametrize(("column", "words"), [("age", "39.5"), ("fee", "39.5"), ("seen", "'2020-02-09 12:00:00'")])
def test_the_expression_gives_the_intervals(db, client, column, words):
    found = client.discretize("patient.state", f"patient.{column}")
    grouped = f"select {found.sql} n, count(*), avg((state = 'ill')::int)::float8 from patient where state is not null"
    assert db.sql(f"select * from ({grouped} group by 1) g where n is not null order by 1") == [
        (number, each.rows, pytest.approx(each.shares["ill"])) for number, each in enumerate(found.intervals, 1)
    ]
    assert [each.condition for each in found.intervals] == [f"{column} <= {words}", f"{column} > {words}"]
    assert found.sql in found.text()


def test_many_values_are_binned_on_the_server_in_any_order_of_rows(db, monkeypatch):
    db.sql(PATIENTS.format(60_000) + "; create view sorted as select * from patient order by exact")
    client = murena.connect(db.url)
    monkeypatch.setattr(counting, "_BINS", 45)  # so coarse that a bin lies across the step
    found = client.discretize("patient.state", "patient.exact")
    assert found.cuts == [pytest.approx(40, abs=80 / 45)]
    assert found.intervals[0].rows == db.one("select count(state) from patient where exact <= %s", found.cuts[0])
    assert found.cuts == client.discretize("sorted.state", "sorted.exact").cuts


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"column": "patient.note"}, "no order"),
        ({"column": "patient.state"}, "another column"),
        ({"target": "patient.note"}, "does not hold classes"),
        ({"criterion": "best"}, "is one of"),
        ({"where": "agee > 1"}, "agee"),
        ({"where": "age < 0"}, "No row"),
        ({"seed": -1}, "--seed"),
    ],
)
def test_refusals(client, arguments, words):
    with pytest.raises(murena.MurenaError, match=words):
        client.discretize(**{"target": "patient.state", "column": "patient.age", **arguments})


def test_neither_it_nor_the_overview_loads_numba():
    code = "import sys, murena.mining.discretize, murena.mining.overview; sys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
