"""Tables as people save them, and as other libraries hand them over."""

import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy.spatial.distance import cdist
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import TargetEncoder
from support import close

from sketic import (
    AdaptiveTest,
    ETICSelector,
    ETICTest,
    MutualIndependenceTest,
    etic,
    independence_test,
    ksample_test,
    pairwise_etic,
)
from sketic._input.readers import read_columns

N = 200


@pytest.fixture
def pair(rng):
    x, e = rng.normal(size=(2, N))
    return x, x + e


def pvalue(x, y, **rest):
    return independence_test(x, y, n_permutations=19, random_state=0, **rest).pvalue


@pytest.mark.parametrize(
    ("write", "quoted"),
    [
        (lambda row, value: f"{value:.1f}".replace(".", ","), r"-?\d,\d"),
        (lambda row, value: f"{70 + 9 * value:.0f} kg", r"\d+ kg"),
        (lambda row, value: f"{value:.1f}" if row % 6 else "-", "-"),
        (lambda row, value: f"{9 * value + 50 + 1000 * (row < 9):,.0f}", r"1,\d+"),
        (lambda row, value: f"2020-03-{row % 28 + 1:02}", r"2020-03-\d+"),
    ],
    ids=["decimal comma", "unit", "dashes", "thousands", "dates"],
)
def test_unread_numbers_are_quoted(write, quoted, pair):
    frame = pd.DataFrame({"size": list(map(write, range(N), pair[0], strict=True))})
    with pytest.warns(UserWarning, match=f"column 'size' of X .* '{quoted}' are no"):
        ETICSelector(1).fit(frame, pair[1])
    ETICSelector(1).fit(frame.astype("category"), pair[1])


@pytest.mark.parametrize("name", ["blocks", "groups"])
def test_labels_of_rows_may_look_like_dates(name, pair):
    days = np.array([f"2020-03-{row % 28 + 1:02}" for row in range(N)])
    assert pvalue(*pair, **{name: days}) <= 0.05


def test_two_spellings_of_a_label_are_named(rng):
    first, second = rng.choice(["Yes", "No"], 50), rng.choice(["yes", "No"], 50)
    with pytest.warns(UserWarning, match="label 'Yes' where another has 'yes'"):
        ksample_test(first, second, n_permutations=19)
    ksample_test(np.r_[first, second], np.r_[second, first], n_permutations=19)


@pytest.mark.parametrize("is_ordered", [False, True])
@pytest.mark.parametrize("in_pandas", [False, True])
def test_the_nulls_of_an_arrow_dictionary_are_missing(is_ordered, in_pandas, pair):
    codes = pa.array([0, 1, None, 2] * (N // 4))
    column = pa.DictionaryArray.from_arrays(codes, list("cba"), ordered=is_ordered)
    table = pa.table({"grade": column})
    table = table.to_pandas(types_mapper=pd.ArrowDtype) if in_pandas else table
    values = read_columns(table, "X", allow_gaps=True).values[:4, 0]
    expected = [0, 1, np.nan, 2] if is_ordered else [2, 1, np.nan, 0]
    np.testing.assert_array_equal(values, expected)
    kept = ETICSelector(1).fit_transform(table, pair[1])[:4, 0]
    assert pd.isna(kept).tolist() == [False, False, True, False]


HOURS = pd.date_range("2020", periods=N, freq="h", tz="UTC")


@pytest.mark.parametrize(
    "indexes",
    [
        (pd.MultiIndex.from_product([range(20), range(10)]), np.arange(N)),
        (pd.Index(range(N), "Int64"), np.arange(N)),
        (HOURS, HOURS.tz_convert("Asia/Tokyo")),
    ],
    ids=["levels", "dtypes", "zones"],
)
def test_one_order_in_two_kinds_of_index_is_paired(indexes, pair):
    x, y = map(pd.Series, pair, indexes, strict=True)
    assert pvalue(x, y) == close(pvalue(*pair))


def test_a_dask_frame_is_told_to_compute(pair):
    frames = pytest.importorskip("dask.dataframe")
    with pytest.raises(TypeError, match=r"X\.compute\(\)"):
        pvalue(frames.from_pandas(pd.DataFrame({"x": pair[0]})), pair[1])


def test_distances_from_float32_products_are_accepted(rng):
    points, y = rng.normal(5, size=(60, 30)).astype(np.float32), rng.normal(size=60)
    norms = np.square(points).sum(axis=1)
    rough = np.sqrt(np.abs(norms + norms[:, None] - 2 * points @ points.T))
    assert rough.diagonal().max() > 1e-4
    expected = etic(cdist(points, points), y, metric_x="precomputed")
    assert etic(rough, y, metric_x="precomputed") == close(expected)


def test_a_target_encoder_is_seeded(rng):
    X, y = rng.choice(list("abcdef"), (60, 1)), rng.normal(size=60)
    tests = [make_pipeline(TargetEncoder(), ETICTest())]
    first, second = (
        AdaptiveTest(tests, n_permutations=3, random_state=0).fit(X, y).statistic_
        for _ in range(2)
    )
    assert first == close(second)


def test_a_log_may_stand_in_for_stderr(pair, monkeypatch):
    log = type("Log", (), {"write": print, "flush": print})()
    monkeypatch.setattr(sys, "stderr", log)
    assert pvalue(*pair) <= 0.05


def test_the_mutual_test_names_no_option_that_it_lacks(rng, monkeypatch):
    monkeypatch.setattr("sketic._utils.memory.GIB", 1000)
    with pytest.raises(
        MemoryError, match=r"limit of 4 GiB. Pass fewer rows or columns"
    ):
        MutualIndependenceTest().fit(rng.normal(size=(N, 3)))


class TestFramesInTheSelector:
    @pytest.fixture
    def columns(self, pair):
        return {"size": pair[0], "ward": np.where(pair[1] > 0, "east", "west")}

    def test_two_levels_of_names_give_a_table(self, columns, pair):
        X = pd.DataFrame({("first", name): own for name, own in columns.items()})
        results = pd.DataFrame(ETICSelector(1).fit(X, pair[1]).results_)
        assert results["name"].tolist() == list(X.columns)

    def test_repeated_names_get_a_true_message(self, pair):
        X = pd.DataFrame(np.transpose(pair), columns=["size", "size"])
        with pytest.raises(ValueError, match="several columns named 'size'"):
            ETICSelector(1).fit(X, pair[1])
        assert pairwise_etic(X).shape == (2, 2)

    @pytest.mark.parametrize("wrap", [pa.table, pl.DataFrame, pd.DataFrame])
    @pytest.mark.parametrize("output", ["pandas", "polars"])
    def test_any_frame_keeps_its_dtypes_in_any_output(
        self, wrap, output, columns, pair
    ):
        selector = ETICSelector(2).set_output(transform=output)
        kept = selector.fit_transform(wrap(columns), pair[1])
        assert type(kept).__module__.startswith(output)
        assert kept["size"].to_numpy().dtype == float
        assert list(kept["ward"]) == columns["ward"].tolist()


def test_a_regressor_picks_columns_of_given_beside_blocks(pair, rng):
    given = pd.DataFrame({"age": rng.normal(size=N), "note": rng.choice(["a", "b"], N)})
    picker = make_column_transformer(("passthrough", ["age"]))
    regressor = make_pipeline(picker, LinearRegression())
    design = {"given": given, "blocks": np.arange(N) % 3}
    assert independence_test(*pair, **design, regressor=regressor).pvalue < 0.01
