"""Scripts that generate the tables inside the server, and the tasks on them."""

import random

from benchmarks.speed.contest import Task
from murena.resources import SQL

CREDIT = Task("Customer", "CustomerId", "CreditLine")
CHURN = Task("Customer", "CustomerId", "Churned", classes=True)
FLAT = Task("flat", "id", "y")
ROOT = Task("t0", "id", "y")

PLANTED = "t3", "a"
"""In `many_tables`, the column whose sum over three arcs makes the target."""
_ROOT_ROWS = 1000

# Two foreign keys lead their table's primary key. Those keys get another order, so that no index serves a join.
UNINDEX_SHOP = """
    drop index "Customer_AgentId_idx", "Detail_ProductId_idx";
    alter table "Detail" drop constraint "Detail_pkey", add primary key ("DetailId");
    alter table "Order" drop constraint "Order_pkey" cascade, add primary key ("OrderId", "CustomerId");
    alter table "Detail" add foreign key ("OrderId", "CustomerId") references "Order" """


def shop(customers: int) -> str:
    """The demo's shop, with about 3.5 orders and 9 order lines for each customer."""
    script = (SQL / "shop.sql").read_text(encoding="utf-8")
    return script.replace("generate_series(1, 4000)", f"generate_series(1, {customers})")


def flat(rows: int, columns: int) -> str:
    """Eight columns matter, in lines, a curve and a product. The rest are noise."""
    drawn = ", ".join(f"random() as x{place}" for place in range(columns))
    return f"""
        select setseed(0.5);
        create table flat as
            select *, 3 * x0 + case when x1 > 0.4 then 4 * x2 else 1 - 2 * x3 end
                + sin(4 * x4) + 2 * x5 * x6 + x7 + random() as y
            from (select id, {drawn} from generate_series(1, {rows}) id) drawn;
        alter table flat add primary key (id)"""


def many_tables(count: int) -> str:
    """A tree of tables, three arcs deep. t0 to t3 are a chain, and each later one hangs from a random earlier one."""
    chance, depths = random.Random(0), [0]
    statements = [
        "select setseed(0.5)",
        f"create table t0 as select id, random() as a, random() as y from generate_series(1, {_ROOT_ROWS}) id",
        "alter table t0 add primary key (id)",
    ]
    for number in range(1, count):
        parent = number - 1 if number <= 3 else chance.choice([n for n, depth in enumerate(depths) if depth < 3])
        depths.append(depths[parent] + 1)
        statements += [
            f"""create table t{number} as
                select id, ceil({_ROOT_ROWS * depths[-1]} * random())::int as parent, random() - 0.5 as a,
                    random() as b, (array['x', 'y', 'z'])[ceil(3 * random())] as kind
                from generate_series(1, {_ROOT_ROWS * (depths[-1] + 1)}) id""",
            f"alter table t{number} add primary key (id), add foreign key (parent) references t{parent}",
            f"create index on t{number} (parent)",
        ]
    statements.append(
        """update t0 set y = y + 3 * total
        from (select t1.parent, sum(t3.a) as total
            from t1 join t2 on t2.parent = t1.id join t3 on t3.parent = t2.id group by 1) planted
        where planted.parent = t0.id"""
    )
    return ";\n".join(statements)
