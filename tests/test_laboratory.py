import numpy as np
import pytest

from benchmarks import laboratory


def test_a_seed_fixes_the_data():
    (columns, target), (again, same), (_, other) = (laboratory.generate(5, seed) for seed in (1, 1, 2))
    np.testing.assert_equal((columns, target), (again, same))
    assert not np.array_equal(target, other)
    assert list(columns) == ["x0", "x1", "x2", "x3", "x4", "d0", "d1", "d2", "d3"]
    assert len(target) % laboratory.CASES_PER_LEAF == 0


@pytest.mark.parametrize("depth", range(4, 10))
def test_each_case_lies_in_its_own_leaf_alone_and_on_its_plane(depth):
    random = np.random.default_rng(depth)
    leaves = laboratory.random_leaves(depth, random)
    for leaf in leaves:
        x, discrete, y = leaf.draw(random)
        for other in leaves:
            inside = ((other.low < x) & (x <= other.high)).all(axis=1)
            inside &= np.all([np.isin(*pair) for pair in zip(discrete.T, other.levels, strict=True)], axis=0)
            assert (inside == (other is leaf)).all()
        design = np.column_stack((np.ones(len(x)), x[:, leaf.regressed]))
        residuals = y - design @ np.linalg.lstsq(design, y)[0]
        assert residuals.std() < 1.5 * laboratory.NOISE < y.std()


def test_the_relational_form_hides_predictors_in_aggregates(db):
    columns, target = laboratory.generate(5, 0)
    tables = laboratory.relational(columns, target, 0)
    laboratory.load(db.connection, tables)
    plain = laboratory.flattened(tables)
    assert db.sql("select y, d0 from t order by id") == list(zip(target, columns["d0"], strict=True))
    assert not {*laboratory.HIDDEN, "id", "y"} & set(plain)
    for name, hidden_in in laboratory.HIDDEN.items():
        np.testing.assert_allclose(plain[f"{name}_part_{hidden_in}"], columns[name], atol=1e-12)
        for aggregate in ("count", "sum", "avg", "min", "max"):
            rows = db.sql(f"select {aggregate}(amount) from {name}_part group by t_id order by t_id")
            np.testing.assert_allclose(np.ravel(rows), plain[f"{name}_part_{aggregate}"], atol=1e-12)
