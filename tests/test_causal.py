"""The plug-ins, inside the real causal-learn and pgmpy."""

import json
import sys

import numpy as np
import pandas as pd
import pytest
from support import close

from sketic import ConditionalTest
from sketic.causal import pgmpy_test, pvalue, register_causal_learn

# Those packages' own warnings are not ours to fix.
pytestmark = pytest.mark.filterwarnings(
    "ignore::DeprecationWarning", "ignore::FutureWarning", "ignore::SyntaxWarning"
)
EDGES = {("a", "c"), ("b", "c"), ("c", "d")}


@pytest.fixture
def frame(rng):
    """A collider and its child, by links that a correlation misses."""
    a, b, e, f = rng.normal(size=(4, 600))
    c = np.abs(a) + np.cos(2 * b) + e / 2
    return pd.DataFrame({"a": a, "b": b, "c": c, "d": (c - 1) ** 2 + f})


def test_causal_learn(frame, tmp_path):
    pc = pytest.importorskip("causallearn.search.ConstraintBased.PC").pc
    fci = pytest.importorskip("causallearn.search.ConstraintBased.FCI").fci
    register_causal_learn()
    data, cache = frame.to_numpy(), str(tmp_path / "cache.json")
    graph = pc(data, 0.01, "sketic", show_progress=False, cache_path=cache).G.graph
    assert {tuple(frame.columns[edge]) for edge in np.argwhere(graph == -1)} == EDGES
    other = fci(data, "sketic", 0.01, show_progress=False)[0].graph
    assert ((other != 0) == (graph != 0)).all()
    with pytest.raises(TypeError, match="argument 'kernel'"):
        pc(data, 0.01, "sketic", show_progress=False, kernel="rbf")


@pytest.mark.parametrize(
    "options",
    [
        {"variant": "stable"},
        {"variant": "parallel", "n_jobs": 2},
        {"orient_rule": "pvalue"},
    ],
)
def test_pgmpy(frame, options):
    PC = pytest.importorskip("pgmpy.causal_discovery").PC
    options = {
        "n_jobs": 1,
        "significance_level": 0.01,
        "show_progress": False,
    } | options
    search = PC(ci_test=pgmpy_test(frame), **options).fit(frame)
    assert set(search.causal_graph_.edges()) == EDGES


def test_each_plug_in_gives_the_tests_own_p_value(frame):
    expected = (
        ConditionalTest().fit(frame[["a"]], frame["d"], given=frame[["b", "c"]]).pvalue_
    )
    values = frame.to_numpy()
    assert pvalue(values[:, 0], values[:, [3]], values[:, 1:3]) == close(expected)
    test = pgmpy_test(frame.assign(site="x"))
    for _ in range(2):
        assert test("d", "a", ("c", "b"), significance_level=expected / 2)
        assert not test("a", "d", ["b", "c"], significance_level=1.01 * expected)
    assert test("b", "d", ["c"]) == (pvalue(frame["b"], frame["d"], frame["c"]) > 0.05)
    assert pvalue(values[:, 2], values[:, :2]) < 1e-10


def test_a_cache_file_serves_only_its_own_test_and_data(rng, tmp_path):
    CIT = pytest.importorskip("causallearn.utils.cit").CIT
    register_causal_learn()
    data, path = rng.normal(size=(600, 2)), tmp_path / "cache.json"
    other = (
        data.copy()
    )  # with the same first and last rows, which is all that it prints
    other[9:-9, 1] += other[9:-9, 0] ** 2

    def cached(values, name):
        test = CIT(values, name, cache_path=str(path))
        result = test(0, 1)
        path.write_text(json.dumps(test.pvalue_cache))
        return result, len(test.pvalue_cache)

    assert cached(other, "fisherz")[0] > 1e-12 > cached(other, "sketic")[0]
    first = cached(data, "sketic")
    assert first[0] > 1e-4 and cached(data, "sketic") == first


def test_each_test_takes_its_complete_rows(frame, rng):
    holed = frame.mask(rng.random(frame.shape) < 0.1)
    test, rows = pgmpy_test(holed), holed[["a", "b", "d"]].dropna()
    expected = pvalue(rows["a"], rows["d"], rows["b"])
    assert test.run_test("a", "d", ["b"])[1] == close(expected)


def test_a_column_in_two_units_is_named(frame):
    with pytest.warns(UserWarning, match="Columns 'c' and 'F' of frame are copies"):
        pgmpy_test(frame.assign(F=(32 - 1.8 * frame["c"]).round(2)))


def test_pgmpys_measures_of_a_graph(frame):
    DAG = pytest.importorskip("pgmpy.base").DAG
    FisherC = pytest.importorskip("pgmpy.metrics").FisherC
    fit = FisherC(ci_test=pgmpy_test(frame), show_progress=False)
    assert fit(frame, DAG(EDGES - {("b", "c")} | {("b", "d")})) < 1e-3
    assert fit(frame, DAG(EDGES)) > 1e-3
    graph = DAG(EDGES | {("a", "b")})
    strengths = graph.edge_strength(frame, ci_test=pgmpy_test(frame))
    assert strengths["a", "b"] < 0.03 < strengths["a", "c"]


def test_errors(frame, monkeypatch):
    with pytest.raises(TypeError, match="must be a DataFrame"):
        pgmpy_test(frame.to_numpy())
    with pytest.raises(ValueError, match=r"column names of frame.*got 'z'"):
        pgmpy_test(frame)("a", "z", [])
    with pytest.raises(ValueError, match="Drop or fill column 'a' of frame"):
        pgmpy_test(frame.assign(a=np.nan))("b", "c", ["a"])
    monkeypatch.setitem(sys.modules, "causallearn.utils.cit", None)
    with pytest.raises(ImportError, match="pip install causal-learn"):
        register_causal_learn()
