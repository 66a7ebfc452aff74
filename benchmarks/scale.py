"""Time and driver memory of the three searches and of `update`, on meters with four readings each.

It works in a database of its own, on the server that MURENA_DB or libpq's variables name, and drops it afterwards.
"""

import argparse
import json
import os
from collections.abc import Iterator

from benchmarks.databases import scratch_database
from benchmarks.processes import Finished, run_murena

SEARCHES = ("sample", "boat", "sql")
FULL_SIZE = 5_000_000

BILL = """2 * size + 0.5 * coalesce(used, 0) + 10 * (random() - 0.5)
    + case when tariff = 'night' then 40 - 5 * age when floor > 12.3 then 3 * age - 25 else 3 * age end"""
TABLES = """
    select setseed(0.5);
    create table reading as
        select id, ceil({rows} * random())::int as meter_id, 20 * random() as litres, random() as pressure
        from generate_series(1, 4 * {rows}) id;
    create table meter as
        select id, size, age, floor, tariff, height, colour, {bill} as bill
        from (select id, 10 * random() as size, 10 * random() as age, 20 * random() as floor, random() as height,
                (array['day', 'flat', 'night'])[ceil(3 * random())] as tariff,
                (array['red', 'green', 'blue', 'grey'])[ceil(4 * random())] as colour
            from generate_series(1, {rows}) id) m
        left join (select meter_id as id, sum(litres) as used from reading group by 1) r using (id);
    alter table meter add primary key (id);
    alter table reading add primary key (id), add foreign key (meter_id) references meter on delete cascade;
    create index on reading (meter_id)"""
# A quarter of a percent each: deleted, inserted, changed in their own row, and changed in a related row.
CHANGE = """
    delete from meter where id % 400 = 0;
    insert into meter select -id, size, age, floor, tariff, height, colour, bill from meter where id % 400 = 1;
    insert into reading select -id, -meter_id, litres, pressure from reading where meter_id % 400 = 1;
    update meter set size = size / 2, bill = bill - size where id % 400 = 2;
    update reading set litres = litres + 1 where meter_id % 400 = 3"""


def measure(rows: int, searches: list[str], cap: float | None) -> Iterator[tuple[str, Finished]]:
    with scratch_database(os.environ.get("MURENA_DB", "")) as (address, connection):
        connection.execute(TABLES.format(rows=rows, bill=BILL))
        connection.execute("vacuum analyze")
        limit = None
        for search in (each for each in SEARCHES if each in searches):
            arguments = "mine", "--target", "meter.bill", "--name", search, "--search", search, "--json"
            yield f"mine --search {search}", (finished := run_murena(address, *arguments, cap=limit))
            limit = cap * finished.seconds if cap and search == "boat" else None
        if "boat" in searches:
            connection.execute(CHANGE)
            connection.execute("vacuum analyze")
            yield "update after a 1% change", run_murena(address, "update", "boat", "--json")
            yield "update with no change", run_murena(address, "update", "boat", "--json")


def cells(finished: Finished) -> str:
    if finished.output is None:
        return f"over {finished.seconds:.0f} | {finished.megabytes:.0f} | | | Stopped by --cap"
    answer = json.loads(finished.output)
    model = f"{answer['leaves']} | {answer['validation']['rmse']:.3f} | {' '.join(answer['notes'])}"
    return f"{finished.seconds:.1f} | {finished.megabytes:.0f} | {model}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[FULL_SIZE // 10], help="numbers of meters")
    parser.add_argument("--full", action="store_true", help=f"{FULL_SIZE // 10:,} and {FULL_SIZE:,} meters")
    parser.add_argument("--search", nargs="+", choices=SEARCHES, default=SEARCHES)
    parser.add_argument("--cap", type=float, metavar="TIMES", help="stop the sql search at so many times boat's time")
    arguments = parser.parse_args()
    print("| Meters | Command | Seconds | Peak MB | Leaves | RMSE | Notes |\n|---|---|---|---|---|---|---|")
    for rows in (FULL_SIZE // 10, FULL_SIZE) if arguments.full else arguments.rows:
        for command, finished in measure(rows, arguments.search, arguments.cap):
            print(f"| {rows:,} | {command} | {cells(finished)} |", flush=True)


if __name__ == "__main__":
    main()
