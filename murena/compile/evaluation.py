"""The sums behind evaluate and compare. Only they leave the server."""

from murena.compile import quoting
from murena.compile.joins import Restriction, matching, names
from murena.compile.scoring import Scoring
from murena.model.model import Model, Profile

FEW_PAIRS = 50
_LEAST_PROBABILITY = quoting.number(1e-15)

_ERRORS = """(select array[count(*), avg(error * error), avg(abs(error)), avg(error), avg(truth), var_pop(truth),
    avg((truth between lower and upper)::int)]::float8[]
    from (select *, prediction - truth as error from scored where truth is not null) errors)"""
_CELLS = """(select coalesce(json_agg(json_build_array(truth, prediction, n, loss) order by truth, prediction), '[]')
    from (select truth, prediction, count(*) as n, sum(loss) as loss from scored where truth is not null
    group by 1, 2) cells)"""
# For each score, its positive rows beat the negative ones below it, and half beat those that tie.
_AUC = """(select (sum(positive * (up_to - negative / 2.0)) / nullif(sum(positive) * sum(negative), 0))::float8
    from (select *, sum(negative) over (order by score) as up_to
    from (select score, count(*) filter (where truth = {1}) as positive, count(*) filter (where truth = {0}) as negative
    from scored group by 1) ties) ranked)"""
_BINS = """(select coalesce(json_agg(json_build_array(feature - 1, bin, n)), '[]') from (
    select feature, bin, count(*) as n
    from scored, unnest(bins) with ordinality each(bin, feature) group by 1, 2) bins)"""


def evaluation(model: Model, restriction: Restriction) -> str:
    """One row: the number of rows, the counts by feature and bin, the errors or confusion cells, and the AUC."""
    scoring = Scoring(model)
    bins = ", ".join(_bin(f"_v{number}", profile) for number, profile in enumerate(model.profiles))
    columns = ["_truth as truth", f"array[{bins}]::integer[] as bins"]
    columns += [f"{sql} as {name}" for name, (_, sql) in scoring.columns.items()]
    sums = [_ERRORS, "null"]
    if model.classes:
        chance = f"({scoring.probabilities})[array_position({quoting.texts(model.classes)}, _truth)]"
        columns += [f"-ln(greatest({chance}, {_LEAST_PROBABILITY})) as loss", f"({scoring.probabilities})[2] as score"]
        sums = [_CELLS, _AUC.format(*map(quoting.text, model.classes)) if len(model.classes) == 2 else "null"]
    return (
        f"with scored as materialized (select {', '.join(columns)}\n"
        f"from {scoring.program.rows(restriction, truth=True)})\n"
        f"select (select count(*) from scored), {_BINS}, {', '.join(sums)}"
    )


def comparison(first: Model, second: Model, restriction: Restriction) -> str:
    """One row: rows, each model's mean loss and wins, and the parts of Wilcoxon's statistic.

    Those are the sum of the signed ranks, the sum of their squares, and the ranks themselves if they are few.
    """
    keys = len(first.scope.key)
    return f"""
        with pairs as materialized (
            select a.loss as a, b.loss as b,
                case when abs(a.loss - b.loss) > 1e-12 * a.size then a.loss - b.loss else 0 end as gap
            from ({_losses(first, restriction)}) a
            join ({_losses(second, restriction)}) b on {matching(names("a._k", keys), names("b._k", keys))}),
        ranks as materialized (
            select sign(gap) * (rank() over w + count(*) over w) / 2 as signed
            from pairs where gap <> 0 window w as (order by abs(gap)))
        select count(*), avg(a), avg(b), count(*) filter (where gap < 0), count(*) filter (where gap > 0),
            (select sum(signed) from ranks), (select sum(signed * signed) from ranks),
            array(select signed from ranks limit {FEW_PAIRS})
        from pairs"""


def _losses(model: Model, restriction: Restriction) -> str:
    scoring = Scoring(model)
    prediction = scoring.columns["prediction"][1]
    loss, size = f"abs({prediction} - _truth)", f"abs({prediction}) + abs(_truth)"
    if model.classes:
        loss, size = f"({prediction} <> _truth)::integer::float8", "1"
    return (
        f"select {', '.join(names('_k', len(model.scope.key)))}, {loss} as loss, {size} as size "
        f"from {scoring.program.rows(restriction, truth=True)} where _truth is not null"
    )


def _bin(value: str, profile: Profile) -> str:
    """The place in the profile's shares."""
    place = "1"
    if profile.categories:
        place = f"coalesce(array_position({quoting.texts(profile.categories)}, {value}), {len(profile.categories) + 1})"
    elif profile.edges:
        # Mirrored, because width_bucket puts a value on an edge in the bin above it.
        mirrored = quoting.numbers(-edge for edge in reversed(profile.edges))
        place = f"{len(profile.edges) + 1} - width_bucket(-{value}, {mirrored})"
    return f"case when {value} is null then 0 else {place} end"
