"""Columns and targets as users hold them, each read for what it is."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GroupKFold, permutation_test_score
from sklearn.pipeline import make_pipeline
from support import assert_close, assert_level, close

from sketic import (
    AdaptiveTest,
    ConditionalTest,
    ETICSelector,
    ETICTest,
    HSICTest,
    MutualIndependenceTest,
    etic,
    etic_classif,
    etic_regression,
    independence_test,
    ksample_test,
    pairwise_etic,
)


def screened(X, y, **metadata):
    X = X if np.ndim(X) == 2 else pd.DataFrame({"x": X})
    return ETICSelector(1).fit(X, y, **metadata)


class TestRanking:
    @pytest.mark.parametrize("n", [300, 2000])
    def test_one_cell_moves_a_score_little(self, n, rng):
        y, e, f = rng.normal(size=(3, n))
        X = np.column_stack([y + e / 2 > 0, y + 1.5 * f, np.round(y + e)])
        before = screened(X, y).scores_
        for cell in (np.nan, -999):
            X[0] = cell
            assert_allclose(screened(X, y).scores_, before, rtol=0.05)

    def test_clear_columns_go_by_size_whatever_their_kind(self, rng):
        y, noise = rng.normal(size=3000), rng.normal(size=(5, 3000))
        levels = rng.permutation(30)[
            np.digitize(y + 0.4 * noise[0], np.linspace(-2, 2, 29))
        ]
        columns = {
            "category": levels.astype(str),
            "count": np.round((y + 0.6 * noise[1]).clip(-2, 2)),
            "number": y + noise[2],
            "flag": y + noise[3] > 0,
            "gappy": np.where(rng.random(3000) < 0.7, np.nan, y + noise[4]),
        }
        results = pd.DataFrame(screened(pd.DataFrame(columns), y).results_)
        assert results["rank"].tolist() == [1, 2, 3, 4, 5]
        assert_allclose(results["explained"], [0.77, 0.6, 0.4, 0.28, 0.12], atol=0.06)

    def test_scores_are_p_values_until_they_are_clear(self, rng):
        scores, pvalues = etic_regression(
            rng.normal(size=(100, 50)), rng.normal(size=100)
        )
        assert_allclose(scores, -np.log10(pvalues), atol=1e-9)

    @pytest.mark.parametrize("n_levels", [100, 1000, 2500])
    @pytest.mark.parametrize("prefix", ["", "code "])
    @pytest.mark.filterwarnings("ignore:.*mostly distinct text")
    def test_a_code_of_many_levels(self, n_levels, prefix, rng):
        code, number = rng.integers(n_levels, size=5000), rng.normal(size=5000)
        y = 0.92**0.5 * rng.normal(size=n_levels)[code] + 0.08**0.5 * rng.normal(
            size=5000
        )
        labels = np.char.add(prefix, code.astype(str))
        X = pd.DataFrame(
            {
                "number": y + 2.7 * number,
                "code": labels,
                "noise": rng.permutation(labels),
            }
        )
        selector = screened(X, y)
        assert selector.ranking_.tolist() == [2, 1, 3]
        assert (
            selector.results_["explained"][1]
            > 0.6
            > 0.05
            > selector.results_["explained"][2]
        )

    @pytest.mark.parametrize("has_blocks", [False, True])
    def test_wide_categories_hold_their_level(self, has_blocks, rng):
        X = np.char.add("c", rng.integers(80, size=(200, 200)).astype(str))
        blocks = np.arange(200) // 50
        y = np.sort(rng.normal(size=200)) if not has_blocks else rng.normal(blocks)
        assert_level(screened(X, y, blocks=blocks if has_blocks else None).pvalues_)

    @pytest.mark.parametrize("n", [200, 3000])
    def test_a_function_of_a_chosen_column_is_redundant(self, n, rng):
        a, b, e = rng.normal(size=(3, n))
        bins = np.digitize(a, [-1, -0.3, 0.3, 1])
        X = pd.DataFrame(
            {"a": a, "bins": bins, "text": bins.astype(str), "sign": a > 0, "b": b}
        )
        selector = ETICSelector(2, strategy="nonredundant").fit(X, 3 * a + b + 0.3 * e)
        assert selector.get_feature_names_out().tolist() == ["a", "b"]

    def test_chance_is_taken_out_of_the_matrix(self, rng):
        X = np.char.add("c", rng.integers(50, size=(200, 6)).astype(str))
        X[:, 5] = X[:, 0]
        matrix = pairwise_etic(X)
        assert matrix[:5, :5][np.triu_indices(5, 1)].max() < 0.03
        assert matrix[0, 5] == pytest.approx(1, abs=1e-3)


class TestReadings:
    @pytest.mark.parametrize("n", [2400, 2500, 5000])
    def test_whole_numbers_keep_their_trend(self, n, rng):
        y = rng.integers(100, size=n)
        X = 0.08 * (y[:, None] - 50) / 29 + rng.normal(size=(n, 60))
        assert np.mean(screened(X, y).pvalues_ < 0.05) > 0.8

    def test_whole_numbers_are_classes_too(self, rng):
        y = rng.integers(24, size=600)
        X = np.column_stack([rng.normal(y % 2), rng.normal(y / 10)])
        assert screened(X, y).pvalues_.max() < 1e-6
        assert_level(screened(rng.normal(size=(600, 500)), y).pvalues_)

    @pytest.mark.parametrize("hold", [np.asarray, sparse.csc_array])
    def test_mostly_zero(self, hold, rng):
        x, noise = rng.normal(size=(2, 10_000))
        rare = np.exp(x) * (rng.random(10_000) < 0.05)
        for column, target in ((x, rare), (rare, x)):
            pvalues = etic_regression(hold(np.column_stack([column, noise])), target)[1]
            assert pvalues[0] < 1e-10 < 1e-3 < pvalues[1]

    def test_mostly_zero_in_the_tests(self, rng):
        x, z = rng.normal(size=(2, 10_000))
        y = np.exp(x) * (rng.random(10_000) < 0.05)
        assert independence_test(x, y, n_permutations=99).pvalue <= 0.01
        assert independence_test(x, y, given=z).pvalue < 1e-3

    @pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
    def test_an_ordered_category_has_its_order_and_its_levels(self, library, rng):
        grades = rng.permutation(
            [f"grade {letter}" for letter in "abcdefghijklmnopqrst"]
        ).tolist()
        codes = rng.integers(20, size=200)
        column = pd.Categorical.from_codes(codes, grades, ordered=True)
        X = {
            "pandas": pd.DataFrame({"x": column}),
            "polars": pl.DataFrame(
                {"x": pl.Series(list(column), dtype=pl.Enum(grades))}
            ),
            "pyarrow": pa.table({"x": column}),
        }[library]
        y = rng.normal(codes / 15)
        selector = ETICSelector(1).fit(X, y)
        assert selector.results_["read_as"].tolist() == ["ordered category"]
        assert selector.pvalues_[0] <= 1.5 * screened(codes, y).pvalues_[0] < 1e-3
        assert etic(X, y) == close(etic(codes, y))
        assert ETICSelector(1).fit(X, rng.normal(2 * (codes % 2))).pvalues_[0] < 1e-6

    @pytest.mark.parametrize("size", [2, 4, 10])
    def test_a_bend_within_small_blocks(self, size, rng):
        X, blocks = rng.normal(size=(200, 100)), np.arange(200) // size
        shift = rng.normal(size=200)[blocks]
        X[:, 1:] += shift[:, None]
        pvalues = screened(
            X, X[:, 0] ** 2 + rng.normal(shift, 0.3), blocks=blocks
        ).pvalues_
        assert pvalues[0] < 1e-3
        assert_level(pvalues[1:])

    @pytest.mark.parametrize("decimals", [0, 2])
    def test_numbers_as_text(self, decimals, rng):
        x = rng.normal(50, 10, 300).round(decimals)
        y, gappy = x + rng.normal(0, 20, 300), np.r_[np.nan, x[1:]]
        for cells in (x.astype(str).astype(object), x.astype(object)):
            cells[0] = "?"
            assert_allclose(screened(cells, y).scores_, screened(gappy, y).scores_)
            with pytest.raises(ValueError, match="text among numbers"):
                independence_test(cells, y)
        expected = screened(y, x).pvalues_
        assert screened(y, x.astype(str)).pvalues_ < 3 * expected
        assert_allclose(
            etic_regression(y[:, None], x.astype(str))[1],
            etic_regression(y[:, None], x)[1],
            1e-3,
        )
        assert screened(x.astype(str), y).pvalues_ < 1e-6
        assert (
            independence_test(x[:150].astype(str), y[:150], random_state=0).pvalue
            <= 0.001
        )

    @pytest.mark.parametrize("pattern", ["{},5", "{} kg", "${}", "EUR {}.50"])
    def test_text_to_parse_is_named(self, pattern, rng):
        X = pd.DataFrame(
            {"mass": list(map(pattern.format, rng.integers(500, size=100)))}
        )
        for run in (screened, independence_test):
            with pytest.warns(
                UserWarning, match=r"column 'mass' of X.*such as '.*\d.*Parse"
            ):
                run(X, rng.normal(size=100))

    def test_a_column_of_vectors_is_refused(self, rng):
        vectors = rng.normal(size=(30, 4))
        for cells in (list(vectors), vectors.tolist(), list(map(tuple, vectors))):
            with pytest.raises(
                ValueError, match=r"column 'x' of X holds nested.*np.stack"
            ):
                screened(pd.DataFrame({"x": cells}), vectors[:, 0])
        with pytest.raises(ValueError, match="holds nested"):
            screened(pl.DataFrame({"x": vectors.tolist()}), vectors[:, 0])

    def test_infinity_is_ranked(self, rng):
        X, y = rng.normal(size=(100, 3)), rng.normal(size=100)
        X[0, 0], X[1, 1] = 50, -50
        infinite = np.where(np.abs(X) == 50, X * np.inf, X)
        for hold in (np.asarray, sparse.csc_array, pd.DataFrame):
            assert_allclose(
                screened(hold(infinite), y).scores_, screened(X, y).scores_, 1e-3
            )
        assert_allclose(
            etic_regression(X, infinite[:, 0])[0], etic_regression(X, X[:, 0])[0]
        )
        assert_allclose(pairwise_etic(infinite), pairwise_etic(X))
        assert etic(infinite, y, marginals="rank") == etic(X, y, marginals="rank")
        assert HSICTest(marginals="rank").fit(infinite, y).pvalue_ > 0
        assert np.isinf(ETICSelector(3).fit_transform(infinite, y)[0, 0])

    def test_half_precision(self, rng):
        X = rng.normal(size=(70_000, 3)).astype(np.float16)
        y = X[:, 0] * X[:, 2] > 0
        half, double = (ETICSelector(2).fit(each, y) for each in (X, X.astype(float)))
        assert_close(half.scores_, double.scores_)
        assert ETICSelector(2, strategy="joint").fit(X, y).get_support().tolist() == [
            1,
            0,
            1,
        ]

    @pytest.mark.parametrize("n_levels", [800, 2000])
    def test_a_wide_category_beside_a_number_stays_small(self, n_levels, rng):
        code, number = rng.integers(n_levels, size=20_000), rng.normal(size=20_000)
        X = pd.DataFrame({"number": number, "code": pd.Categorical(code)})
        tracemalloc.start()
        test = ETICTest(memory_limit=0.25, n_permutations=9).fit(X, rng.normal(number))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert test.pvalue_ <= 0.1 and peak < 2**28


class TestContainers:
    @pytest.fixture
    def frame(self, rng):
        a, b = rng.normal(size=(2, 100))
        return pd.DataFrame(
            {"a": a, "b": b, "c": pd.Categorical(rng.integers(30, size=100))}
        )

    def test_arrow(self, frame):
        table, y = pa.Table.from_pandas(frame), frame["b"].to_numpy() ** 2
        selector = ETICSelector(1).fit(table, y)
        assert_allclose(selector.scores_, screened(frame, y).scores_)
        assert selector.results_["read_as"][2] == "category"
        assert_array_equal(selector.transform(table), frame[["b"]])
        with pytest.raises(ValueError, match="feature names"):
            selector.transform(table.select(["b", "a", "c"]))

    def test_nullable_floats_reach_an_imputer(self, frame):
        X = frame[["a", "b"]].astype("Float64")
        X.iloc[0, 1] = pd.NA
        kept = make_pipeline(ETICSelector(1), SimpleImputer()).fit_transform(
            X, frame["b"]
        )
        assert_allclose(kept[1:, 0], frame["b"][1:])

    def test_polars(self, frame):
        X, y = pl.from_pandas(frame[["a", "b"]]), frame["b"].to_numpy()
        with pytest.warns(UserWarning, match="No features were selected"):
            assert ETICSelector(0).fit(X, y).transform(X).shape == (100, 0)
        with pytest.raises(TypeError, match=r"collect\(\)"):
            screened(X, y).fit(X.lazy(), y)

    def test_a_shuffled_index_with_a_misspelt_label(self, frame):
        frame.index = [f"row {row}" for row in range(100)]
        y = frame["b"].sample(frac=1, random_state=0).rename({"row 3": "rwo 3"})
        with pytest.raises(ValueError, match="different orders"):
            independence_test(frame["a"], y)
        shifted = frame.reset_index(drop=True)
        assert independence_test(shifted["a"][:-1], shifted["b"][1:]).pvalue > 0

    def test_pipeline_steps_pair_by_position(self, frame):
        pipeline, groups = (
            make_pipeline(ETICSelector(1), LinearRegression()),
            np.arange(100) // 10,
        )
        options = {"groups": groups, "cv": GroupKFold(2), "n_permutations": 4}
        with pytest.warns(UserWarning, match="paired by position"):
            result = permutation_test_score(
                pipeline, frame[["a", "b"]], frame["b"], **options
            )
        assert result[2] == 0.2

    def test_keep_takes_names_that_are_integers(self, rng):
        X = pd.DataFrame(rng.normal(size=(50, 3)), columns=[2, 0, 7])
        assert ETICSelector(1, keep=[2]).fit(X, X[0]).get_support().tolist() == [
            1,
            0,
            0,
        ]
        with pytest.raises(ValueError, match="keep must hold column names of X; got 1"):
            ETICSelector(1, keep=[1]).fit(X, X[0])


@pytest.mark.parametrize(
    "run",
    [
        screened,
        etic_regression,
        lambda X, y: etic_classif(X, y > 0),
        lambda X, y: pairwise_etic(X, return_pvalues=True),
        AdaptiveTest(n_permutations=9).fit,
        HSICTest(n_permutations=9).fit,
        lambda X, y: ConditionalTest().fit(X[:, :1], y, given=X[:, 1]),
        lambda X, y: MutualIndependenceTest(n_permutations=9).fit(X[:, :3]),
    ],
)
@pytest.mark.filterwarnings("ignore:given determines")
def test_copied_rows_are_noticed(run, rng):
    X, y, rows = (
        rng.normal(size=(100, 20)),
        rng.normal(size=100),
        rng.integers(100, size=400),
    )
    with pytest.warns(UserWarning, match="Whole rows repeat: 400 rows hold only"):
        run(X[rows], y[rows])
    # Rounded and discrete rows repeat by nature, and so may one side alone.
    run(rng.normal(size=(400, 3)).round(1), rng.normal(size=400).round(1))
    run(rng.integers(2, size=(400, 3)), rng.integers(-1, 2, size=400))


def test_a_narrow_bandwidth_keeps_the_matrix(rng):
    flag = rng.integers(2, size=200)
    assert pairwise_etic(np.c_[flag, flag], 0.05)[0, 1] == pytest.approx(1, abs=0.01)


def test_samples_whose_ordered_levels_differ(rng):
    first, second = (
        pd.Series(pd.Categorical(rng.choice(["b", "c"], 100), levels, ordered=True))
        for levels in (["a", "b", "c"], ["b", "c"])
    )
    assert ksample_test(first, second, random_state=0).pvalue > 0.01
