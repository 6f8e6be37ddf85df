"""ConditionalTest: level, power, its special cases, its input, and routing."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeRegressor
from support import assert_level, close

from sketic import (
    AdaptiveTest,
    ConditionalTest,
    ETICTest,
    HSICTest,
    MutualIndependenceTest,
    TimeSeriesTest,
    independence_test,
    pairwise_etic,
)


def fit(x, y, given=None, **metadata):
    X = x if np.ndim(x) == 2 else np.reshape(x, (-1, 1))
    return ConditionalTest(random_state=0).fit(X, y, given=given, **metadata)


def shifted(mean):
    return lambda Z, e, rng: mean(Z) + e


CONFOUNDING = {
    "linear": shifted(lambda Z: 2 * Z.sum(axis=1)),
    "waves": shifted(lambda Z: 2 * np.sin(6 * Z[:, 0])),
    "jump": shifted(lambda Z: 4 * (Z[:, 1] > 0.3)),
    "product": shifted(lambda Z: 2 * Z[:, 0] * Z[:, 1]),
    "three-way product": shifted(lambda Z: Z.prod(axis=1)),
    "bend in a sum": shifted(lambda Z: np.abs(Z.sum(axis=1))),
    "spread": lambda Z, e, rng: np.exp(Z[:, 0]) * e,
    "wavy spread": lambda Z, e, rng: np.exp(np.sin(4 * Z[:, 0])) * e,
    "cubed": lambda Z, e, rng: (Z[:, 0] + e) ** 3,
    "counts": lambda Z, e, rng: rng.poisson(np.exp(Z[:, 0])),
    "rare flags": lambda Z, e, rng: rng.random(len(Z)) < expit(Z[:, 0] - 3.5),
    "categories": lambda Z, e, rng: np.digitize(2 * Z[:, 0] + e, [-1, 0, 1]).astype(
        str
    ),
    "several columns": lambda Z, e, rng: (
        np.sin(2 * Z[:, :1]) + rng.normal(size=(len(Z), 4))
    ),
}


@pytest.mark.filterwarnings("ignore:The regression on given left a pattern")
@pytest.mark.parametrize("kind", CONFOUNDING)
def test_level_under_confounding(kind, rng):
    pvalues = []
    for _ in range(100):
        Z = rng.normal(size=(400, 3))
        x, y = (CONFOUNDING[kind](Z, e, rng) for e in rng.normal(size=(2, 400)))
        pvalues.append(fit(x, y, Z).pvalue_)
    assert_level(pvalues)


@pytest.mark.parametrize("n_levels", [5, 100])
def test_level_given_a_category_and_a_number(n_levels, rng):
    pvalues = []
    for _ in range(100):
        site, age = rng.integers(n_levels, size=400), rng.normal(size=400)
        slopes = rng.normal(size=n_levels)[site] if n_levels < 10 else 1
        x, y = (
            2 * rng.normal(size=n_levels)[site]
            + slopes * age
            + rng.normal(size=(2, 400))
        )
        pvalues.append(
            fit(x, y, pd.DataFrame({"site": site.astype(str), "age": age})).pvalue_
        )
    assert_level(pvalues)


@pytest.mark.parametrize(
    ("effect", "finding"),
    [
        (lambda u, e, z: e + 0.5 * u, "y rises as X rises"),
        (lambda u, e, z: e + 0.5 * u**2, "y is higher at both ends of X"),
        (
            lambda u, e, z: e * np.exp(0.6 * u),
            "y spreads out as X rises",
        ),
        (lambda u, e, z: e + u * np.sign(z), "the slope of y on X changes with given"),
        (lambda u, e, z: e + 2 * np.sin(4 * (z + u)), "y rises and falls along X"),
    ],
)
def test_finds_and_names_each_kind_of_effect(effect, finding, rng):
    z, u, e = rng.normal(size=(3, 600))
    test = fit(z + u, z**2 + effect(u, e, z), z)
    assert test.pvalue_ < 1e-6
    assert finding in test.summary()
    assert pd.DataFrame(test.results_)["pvalue"].min() == close(test.pvalue_)


def test_names_the_column_that_matters(rng):
    z = rng.normal(size=500)
    X = pd.DataFrame(z[:, None] + rng.normal(size=(500, 30))).add_prefix("c")
    test = fit(X, z + X["c17"] / 2 + rng.normal(size=500), z)
    assert test.pvalue_ < 1e-6
    assert test.results_["columns_x"][0] == ["c17"]
    turned = fit(z + X["c17"] / 2 + rng.normal(size=500), X, z)
    assert turned.results_["columns_y"][0] == ["c17"]


def test_the_effect_size_is_that_of_the_residuals(rng):
    z, u, e = rng.normal(size=(3, 3000))
    plain = AdaptiveTest(n_permutations=1).fit(u[:, None], u + e)
    test = fit(3 * z + u, u + e - 3 * z, z)
    low, high = test.confidence_interval()
    assert low < plain.corrected_effect_size_ < high < low + 0.08
    assert test.corrected_effect_size_ == pytest.approx(
        plain.corrected_effect_size_, abs=0.015
    )
    assert fit(3 * z + u, e - 3 * z, z).confidence_interval()[0] == 0


def test_the_order_of_rows_and_the_units_change_nothing(rng):
    Z, u, e = rng.normal(size=(300, 2)).round(1), *rng.normal(size=(2, 300))
    x, y = Z[:, 0] + u, 3 * (Z[:, 1] > 0) + e + u / 5
    rows, first = np.argsort(y), fit(x, y, Z)
    for other in (
        fit(x[rows], y[rows], Z[rows]),
        fit(1e200 * x, y + 1e6, Z * [1e-200, 7]),
    ):
        assert other.statistic_ == pytest.approx(first.statistic_, rel=0.01)
    assert fit(y, x, Z).statistic_ == pytest.approx(first.statistic_, rel=0.01)


def test_a_wild_cell_changes_little(rng):
    z, u, e = rng.normal(size=(3, 500))
    data = np.array([z + u, z + e + u / 2, z])
    before = fit(*data)
    for variable in range(3):
        wild = data.copy()
        wild[variable, 0] = -9999
        assert fit(*wild).effect_size_ == pytest.approx(before.effect_size_, rel=0.15)


class TestDiscreteOrNoGiven:
    @pytest.mark.parametrize(
        "as_given", [lambda z: z, lambda z: z.astype(str), lambda z: z / 2]
    )
    def test_is_the_exact_test_within_blocks(self, as_given, rng):
        z = rng.integers(4, size=120)
        X, y = rng.normal(z)[:, None], rng.normal(z)
        test, exact = (
            fit(X, y, as_given(z)),
            AdaptiveTest(random_state=0).fit(X, y, blocks=z),
        )
        assert (test.null_, test.pvalue_) == ("permutation", exact.pvalue_)
        assert test.corrected_effect_size_ == close(exact.corrected_effect_size_)

    @pytest.mark.parametrize("given", [None, np.empty((100, 0))])
    def test_none_is_the_plain_test(self, given, rng):
        X, y = rng.normal(size=(100, 2)), rng.normal(size=100)
        assert (
            fit(X, y, given).pvalue_ == AdaptiveTest(random_state=0).fit(X, y).pvalue_
        )

    def test_has_no_floor(self, rng):
        z, x = rng.integers(3, size=200), rng.normal(size=200)
        assert fit(x, x + rng.normal(z), z).pvalue_ < 1e-7
        assert fit(x, x + rng.normal(z)).pvalue_ < 1e-7

    def test_finds_an_effect_that_reverses_between_blocks(self, rng):
        x, z = rng.integers(2, size=(2, 300))
        y = x ^ z ^ (rng.random(300) < 0.3)
        assert fit(x, y, z).pvalue_ < 1e-5
        test = AdaptiveTest(random_state=0).fit(x[:, None], y, blocks=z)
        assert test.pvalue_ == fit(x, y, z).pvalue_
        assert "differs between blocks" in test.summary()
        assert test.score(x[:, None], y, blocks=z) > 5

    def test_many_categories_are_regressed_on(self, rng):
        Z, (u, e) = rng.integers(4, size=(300, 6)), rng.normal(size=(2, 300))
        test = fit(Z.sum(axis=1) + u, Z.sum(axis=1) + e + u / 2, Z.astype(str))
        assert test.null_ == "asymptotic"
        assert test.pvalue_ < 1e-6


class TestDetermined:
    @pytest.mark.parametrize(
        "function",
        [
            lambda Z: Z[:, 0],
            lambda Z: Z @ [1, -2, 3],
            lambda Z: Z[:, 0] / Z[:, 1] ** 2,
            lambda Z: np.sin(5 * Z[:, 1]),
            lambda Z: Z[:, 2] > 1.5,
            lambda Z: np.digitize(Z[:, 0], [1.3, 1.6]).astype(str),
        ],
    )
    @pytest.mark.parametrize("n", [150, 2000])
    def test_says_so(self, function, n, rng):
        Z = rng.uniform(1, 2, (n, 3))
        with pytest.warns(UserWarning, match="given determines X.*p = 1"):
            test = fit(function(Z), Z.sum(axis=1) + rng.normal(size=n), Z)
        assert (test.pvalue_, test.effect_size_) == (1, 0)
        assert "given determines X" in test.summary()

    def test_within_blocks(self, rng):
        site = rng.integers(5, size=100)
        with pytest.warns(UserWarning, match="given determines y"):
            assert fit(rng.normal(size=100), site**2, site).pvalue_ == 1

    def test_one_column_of_several_is_left_out(self, rng):
        z, u, e = rng.normal(size=(3, 300))
        with pytest.warns(UserWarning, match="column 0 of X.*uses the rest"):
            assert fit(np.c_[2 * z, u], u + e, z).pvalue_ < 1e-10

    def test_a_little_noise_is_still_tested(self, rng):
        z, u, e = rng.normal(size=(3, 400))
        assert fit(z + u / 200, u + e, z).pvalue_ < 1e-10

    def test_a_constant_is_not_blamed_on_given(self, rng):
        z, y = rng.normal(size=(2, 50))
        assert (
            fit(np.ones(50), y, z).pvalue_ == fit(y, np.full(50, "a"), z).pvalue_ == 1
        )


def checkerboard(Z):
    return np.floor(2 * Z).sum(axis=1, keepdims=True) % 2


class TestRegressor:
    def test_learns_what_the_built_in_one_cannot(self, rng):
        regressor = make_pipeline(FunctionTransformer(checkerboard), LinearRegression())
        test, pvalues = ConditionalTest(regressor), []
        for _ in range(20):
            Z = rng.normal(size=(400, 3))
            x, y = 2 * checkerboard(Z)[:, 0] + rng.normal(size=(2, 400))
            pvalues.append(test.fit(x[:, None], y, given=Z).pvalue_)
        assert_level(pvalues)
        assert ConditionalTest().fit(x[:, None], y, given=Z).pvalue_ < 1e-4

    def test_is_cross_fitted_and_seeded(self, rng):
        z, u, e = rng.normal(size=(3, 400))
        tree = DecisionTreeRegressor(splitter="random")  # it would leave no residuals
        first, second = (
            ConditionalTest(tree, random_state=0, n_jobs=n_jobs).fit(
                (z + u)[:, None], z + u + e, z
            )
            for n_jobs in (1, 2)
        )
        assert first.pvalue_ == close(second.pvalue_) and first.pvalue_ < 1e-6
        assert not hasattr(tree, "tree_")

    @pytest.mark.parametrize("regressor", [LinearRegression(), DummyRegressor()])
    def test_a_poor_one_keeps_the_level(self, regressor, rng):
        pvalues = []
        for _ in range(60):
            z, u, e = rng.normal(size=(3, 300))
            test = ConditionalTest(regressor).fit((z**2 + u)[:, None], z**2 + e > 1, z)
            pvalues.append(test.pvalue_)
        assert_level(pvalues)

    def test_a_pipeline_gets_the_frame(self, rng):
        Z = pd.DataFrame(
            {"sex": rng.choice(["f", "m"], 200), "age": rng.normal(size=200)}
        )
        encode = make_column_transformer(
            (OneHotEncoder(), ["sex"]), remainder="passthrough"
        )
        x = rng.normal(Z["age"])
        for regressor in (
            make_pipeline(encode, LinearRegression()),
            LinearRegression(),
        ):
            test = ConditionalTest(regressor).fit(x[:, None], rng.normal(x), given=Z)
            assert test.pvalue_ < 1e-6


class TestSurveys:
    @pytest.mark.parametrize("has_given", [False, True])
    def test_weights_undo_selection(self, has_given, rng):
        pvalues = []
        for _ in range(100):
            z, x, y = rng.normal(size=(3, 1500))
            chance = np.where(x * y > 0, 1, 0.1)
            rows = rng.random(1500) < chance
            data = (
                (x + has_given * z)[rows],
                (y + has_given * z)[rows],
                z[rows] if has_given else None,
            )
            pvalues.append(fit(*data, sample_weight=1 / chance[rows]).pvalue_)
        assert_level(pvalues)
        assert fit(*data).pvalue_ < 1e-10

    def test_only_ratios_count_and_zero_drops_a_row(self, rng):
        z, x, y = rng.normal(size=(3, 200))
        weights = rng.uniform(1, 5, 200) * (np.arange(200) >= 50)
        full = fit(x, y, z, sample_weight=weights).pvalue_
        part = fit(x[50:], y[50:], z[50:], sample_weight=1e6 * weights[50:]).pvalue_
        assert full == pytest.approx(part, rel=1e-3)
        assert fit(x, y, z, sample_weight=[3] * 200).pvalue_ == close(
            fit(x, y, z).pvalue_
        )

    @pytest.mark.parametrize("z_of", ["nothing", "rows", "clusters"])
    def test_clusters(self, z_of, rng):
        pvalues = {0: [], 1: []}
        for slope in [0] * 100 + [1] * 5:
            groups = np.arange(70).repeat(rng.integers(1, 21, 70))
            z, x, y = (
                rng.normal(size=(3, len(groups))) + rng.normal(size=(3, 70))[:, groups]
            )
            z = {"nothing": 0, "rows": z, "clusters": rng.normal(size=70)[groups]}[z_of]
            given = None if z_of == "nothing" else z
            pvalues[slope].append(
                fit(x + z, y + z + slope * x, given, groups=groups).pvalue_
            )
        assert_level(pvalues[0])
        assert max(pvalues[1]) < 0.01

    def test_subjects_as_both_given_and_groups(self, rng):
        subject = np.arange(400) // 5
        x, y = rng.normal(size=(2, 400)) + 3 * rng.normal(size=80)[subject]
        assert fit(x, y, subject.astype(str), groups=subject).pvalue_ > 0.01
        assert fit(x, x + y, subject.astype(str), groups=subject).pvalue_ < 1e-4

    @pytest.mark.parametrize(
        ("Test", "name", "cure"),
        [
            (AdaptiveTest, "sample_weight", "ConditionalTest"),
            (ETICTest, "sample_weight", "ConditionalTest"),
            (HSICTest, "sample_weight", "ConditionalTest"),
            (TimeSeriesTest, "groups", "ConditionalTest"),
            (TimeSeriesTest, "given", "ConditionalTest"),
            (MutualIndependenceTest, "groups", "pairwise_etic"),
        ],
    )
    def test_other_tests_say_what_to_use(self, Test, name, cure, rng):
        X, y = rng.normal(size=(30, 2)), rng.normal(size=30)
        with pytest.raises(TypeError, match=f"take {name}.*{cure}"):
            Test().fit(X, y, **{name: np.ones(30)})

    def test_routed_weights_reach_that_error(self, rng):
        X, y = rng.normal(size=(30, 2)), rng.normal(size=30)
        with sklearn.config_context(enable_metadata_routing=True):
            pipeline = make_pipeline(ETICTest().set_fit_request(sample_weight=True))
            with pytest.raises(TypeError, match="ConditionalTest does"):
                pipeline.fit(X, y, sample_weight=np.ones(30))


class TestRouting:
    @pytest.fixture
    def data(self, rng):
        z, u, e = rng.normal(size=(3, 300))
        metadata = {
            "given": z,
            "groups": np.arange(300) // 3,
            "sample_weight": rng.uniform(1, 3, 300),
        }
        return (z + u)[:, None], z + e, metadata

    def test_through_a_pipeline_and_a_search(self, data):
        X, y, metadata = data
        direct, requests = fit(X, y, **metadata), dict.fromkeys(metadata, True)
        with sklearn.config_context(enable_metadata_routing=True):
            test = (
                ConditionalTest()
                .set_fit_request(**requests)
                .set_score_request(**requests)
            )
            scaler = StandardScaler().set_fit_request(sample_weight=False)
            pipeline = make_pipeline(scaler, test).fit(X, y, **metadata)
            assert pipeline[-1].pvalue_ == pytest.approx(direct.pvalue_, rel=1e-3)
            assert pipeline.score(X, y, **metadata) < 3
            grid = {"regressor": [None, LinearRegression()]}
            search = GridSearchCV(test, grid, cv=GroupKFold(3), error_score="raise")
            assert search.fit(X, y, **metadata).best_score_ < 2

    def test_score_needs_what_fit_had(self, data):
        X, y, metadata = data
        test = fit(X, y, **metadata)
        for name in metadata:
            with pytest.raises(ValueError, match=f"fitted with {name}"):
                test.score(X, y, **metadata | {name: None})

    def test_the_function(self, data):
        X, y, metadata = data
        assert independence_test(X[:, 0], y, **metadata).pvalue == close(
            fit(X, y, **metadata).pvalue_
        )
        site, z = np.arange(300) % 3, metadata["given"]
        both = pd.DataFrame({"z": z, "site": site.astype(str)})
        assert independence_test(X, y, given=z, blocks=site).pvalue == close(
            fit(X, y, both).pvalue_
        )


class TestInput:
    @pytest.mark.parametrize(
        "hold",
        [
            np.ndarray.tolist,
            pd.DataFrame,
            pl.DataFrame,
            sparse.csr_array,
            lambda v: v.astype(object),
        ],
    )
    def test_any_container(self, hold, rng):
        X, y, Z = rng.normal(size=(3, 100, 2))
        before = np.array([X, y, Z])
        test = ConditionalTest().fit(hold(X), hold(y), given=hold(Z))
        assert test.pvalue_ == pytest.approx(fit(X, y, Z).pvalue_, rel=1e-3)
        assert_allclose([X, y, Z], before, 0)

    @pytest.mark.parametrize("n", [2, 3, 5, 12])
    @pytest.mark.parametrize("width", [1, 3, 20])
    @pytest.mark.filterwarnings("ignore:given determines")
    def test_few_rows(self, n, width, rng):
        test = fit(*rng.normal(size=(2, n)), rng.normal(size=(n, width)))
        assert 0.01 < test.pvalue_ <= 1

    def test_constant_and_repeated_columns_of_given(self, rng):
        z, u, e = rng.normal(size=(3, 300))
        for given in (np.c_[z, np.ones(300)], np.c_[z, z, -z]):
            assert fit(z + u, z + e, given).pvalue_ > 0.01
            assert fit(z + u, z + e + u, given).pvalue_ < 1e-10

    @pytest.mark.parametrize(
        ("metadata", "message"),
        [
            ({"given": "age"}, r"not the names 'age'. Pass given=frame\['age'\]"),
            ({"given": ["age", "sex"]}, "not the names"),
            ({"given": np.ones(29)}, "given has 29"),
            ({"given": np.r_[np.nan, np.ones(29)]}, "given contains NaN"),
            ({"given": np.ones((30, 1001))}, "principal components"),
            ({"sample_weight": -np.ones(30)}, "must not be negative"),
            ({"sample_weight": np.zeros(30)}, "all weights are zero"),
            ({"sample_weight": ["a"] * 30}, "one number for each row"),
            ({"groups": np.zeros(30)}, "one cluster"),
        ],
    )
    def test_errors(self, metadata, message, rng):
        with pytest.raises(ValueError, match=message):
            fit(*rng.normal(size=(2, 30)), **metadata)

    def test_refuses_what_would_not_fit(self, rng):
        X, y, Z = rng.normal(size=(3, 2000, 5))
        with pytest.raises(MemoryError, match="memory_limit"):
            ConditionalTest(memory_limit=1e-3).fit(X, y, given=Z)
        with pytest.raises(ValueError, match="regressor must be"):
            ConditionalTest("forest").fit(X, y, given=Z)


class TestMatrix:
    @pytest.fixture
    def chain(self, rng):
        a, e, f, noise = rng.normal(size=(4, 500))
        b = a**2 + e
        return pd.DataFrame(
            {"a": a, "b": b, "c": 2 * np.tanh(b) + f, "noise": noise, "one": 1}
        )

    def test_rest_leaves_the_direct_links(self, chain):
        options = {"return_pvalues": True, "correction": "holm"}
        assert pairwise_etic(chain, **options)[1].loc["a", "c"] < 0.01
        sizes, pvalues = pairwise_etic(chain, given="rest", n_jobs=2, **options)
        assert np.argwhere(np.triu(pvalues < 0.05, 1)).tolist() == [[0, 1], [1, 2]]
        assert sizes.loc["a", "c"] < 0.02 < sizes.loc["b", "c"]
        assert np.diag(sizes).tolist() == [1, 1, 1, 1, 0]
        assert_allclose(pvalues, pvalues.T)

    def test_a_table_gives_each_pair_its_test(self, chain):
        sizes, pvalues = pairwise_etic(
            chain[["a", "c"]], given=chain["b"], return_pvalues=True
        )
        test = fit(chain[["a"]], chain["c"], chain["b"])
        assert (sizes.loc["a", "c"], pvalues.loc["c", "a"]) == close(
            (test.corrected_effect_size_, test.pvalue_)
        )

    def test_blocks_gaps_and_identifiers(self, rng):
        site = rng.integers(3, size=300)
        a, b, e = rng.normal(2 * site, size=(3, 300))
        gappy = np.where(rng.random(300) < 0.2, np.nan, a + e)
        frame = pd.DataFrame(
            {"a": a, "b": b, "gappy": gappy, "id": np.arange(300).astype(str)}
        )
        pvalues = pairwise_etic(frame, blocks=site, return_pvalues=True)[1]
        assert np.argwhere(np.triu(pvalues < 0.01, 1)).tolist() == [[0, 2]]

    def test_corrections(self, rng):
        X = rng.normal(size=(80, 4)) + rng.normal(size=(80, 1)) / 2
        plain, fdr, holm = (
            np.sort(
                pairwise_etic(X, return_pvalues=True, correction=c)[1][
                    np.triu_indices(4, 1)
                ]
            )
            for c in (None, "fdr", "holm")
        )
        counts = np.arange(1, 7)
        assert_allclose(fdr, np.minimum.accumulate((6 * plain / counts)[::-1])[::-1])
        assert_allclose(holm, np.maximum.accumulate(plain * counts[::-1]).clip(max=1))
        with pytest.raises(ValueError, match="return_pvalues=True"):
            pairwise_etic(X, correction="fdr")
        with pytest.raises(ValueError, match="correction"):
            pairwise_etic(X, return_pvalues=True, correction="bonferroni")
