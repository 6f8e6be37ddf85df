"""The selector's table, covariates, conditional strategy and stability."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.stats import binom, false_discovery_control
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from support import assert_level, close

from sketic import ETICSelector
from sketic._input.study import Study
from sketic._screening.residual_screen import merits, screen_residuals
from sketic._screening.scoring import basis_of
from sketic._utils.parallel import Workers


def kept(selector):
    return selector.get_support(indices=True).tolist()


def automatic(**options):
    return ETICSelector("auto", strategy="conditional", **options)


def test_results(rng):
    y = rng.normal(size=200)
    columns = {
        "number": rng.normal(y),
        "text": np.where(rng.normal(y) > 0, "up", "down"),
        "date": pd.to_datetime(rng.integers(1000, size=200), unit="D"),
        "parsed": rng.normal(size=200).astype(str),
        "digits": rng.integers(4, size=200).astype(str),
        "name": [f"row {row}" for row in range(200)],
        "one": 1,
    }
    selector = ETICSelector(2).fit(pd.DataFrame(columns), y)
    results = pd.DataFrame(selector.results_)
    assert results["name"].tolist() == list(columns)
    assert results["read_as"].tolist() == [
        "number",
        "category",
        "time",
        "number in text",
        "category or number",
        "identifier",
        "constant",
    ]
    assert_array_equal(results["kept"], selector.get_support())
    assert_array_equal(results["rank"], selector.ranking_)
    assert_allclose(results["qvalue"], false_discovery_control(selector.pvalues_))
    assert (
        results["effect_size"][:2].min()
        > 0.15
        > 0.06
        > results["effect_size"][2:].max()
    )
    assert ETICSelector(1).fit(y[:, None], y).results_["name"].tolist() == ["x0"]


class TestGiven:
    @pytest.fixture
    def data(self, rng):
        z = rng.normal(size=(400, 2))
        shared, own = 2 * np.sin(2 * z[:, 0]) + z[:, 1], rng.normal(size=(400, 300))
        y = shared + own[:, 0] + own[:, 1] ** 2 + rng.normal(size=400)
        return shared[:, None] + own, y, z

    def test_keeps_only_effects_of_their_own(self, data):
        X, y, z = data
        assert len(kept(ETICSelector(fdr=0.05).fit(X, y))) == 300
        selector = ETICSelector(fdr=0.01).fit(X, y, given=z)
        assert kept(selector) == [0, 1]
        assert_level(selector.pvalues_[2:])
        assert kept(ETICSelector(2, strategy="nonredundant").fit(X, y, given=z)) == [
            0,
            1,
        ]
        assert kept(automatic().fit(X, y, given=z)) == [0, 1]

    @pytest.mark.parametrize(
        "change",
        [
            lambda X, rng: np.where(rng.random(X.shape) < 0.3, np.nan, X),
            lambda X, rng: np.where(X > 1.5, np.nan, X),
            lambda X, rng: sparse.csc_array(np.maximum(X, 0)),
            lambda X, rng: X > 0,
            lambda X, rng: np.char.add("c", np.digitize(X, [-1, 0, 1]).astype(str)),
        ],
    )
    def test_any_kind_of_column(self, data, change, rng):
        X, y, z = data
        pvalues = ETICSelector().fit(change(X, rng), y, given=z).pvalues_
        assert pvalues[0] < 1e-3
        assert_level(pvalues[2:])

    def test_classes_blocks_and_workers(self, data):
        X, y, z = data
        labels, site = np.digitize(y, [0, 2]), np.arange(400) % 3
        first, second = (
            ETICSelector(n_jobs=n_jobs).fit(X, labels, blocks=site, given=z).pvalues_
            for n_jobs in (1, 2)
        )
        assert first == close(second)
        assert first[:2].max() < 1e-4
        assert_level(first[2:])

    def test_a_discrete_one_is_blocks(self, data):
        X, y, z = data
        site = (z[:, 1] > 0).astype(str)
        first, second = (
            ETICSelector().fit(X, y, **{name: site}) for name in ("given", "blocks")
        )
        assert first.pvalues_ == close(second.pvalues_)

    def test_a_copy_of_a_covariate_scores_0(self, data):
        X, y, z = data
        assert ETICSelector(1).fit(np.c_[X[:, 0], 2 * z], y, given=z).pvalues_[
            1:
        ].tolist() == [1, 1]

    def test_weights_undo_selection(self, rng):
        X, e = rng.normal(size=(4000, 3)), rng.normal(size=4000)
        y = X[:, 1] / 2 + e
        chance = np.where(X[:, 0] * y > 0, 1, 0.2)
        rows = rng.random(4000) < chance
        X, y, selector = X[rows], y[rows], ETICSelector(fdr=0.01)
        assert kept(selector.fit(X, y)) == [0, 1]
        assert kept(selector.fit(X, y, sample_weight=1 / chance[rows])) == [1]
        selector = ETICSelector(1, strategy="joint")
        assert kept(selector.fit(X, y)) == [0]
        assert kept(selector.fit(X, y, sample_weight=1 / chance[rows])) == [1]

    def test_routing(self, data):
        X, y, z = data
        metadata = {"given": z, "sample_weight": np.linspace(1, 2, 400)}
        requests = dict.fromkeys(metadata, True)
        with sklearn.config_context(enable_metadata_routing=True):
            selector = (
                ETICSelector(2)
                .set_fit_request(**requests)
                .set_score_request(**requests)
            )
            model = LinearRegression().set_fit_request(sample_weight=True)
            assert kept(
                make_pipeline(selector, model).fit(X[:, :9], y, **metadata)[0]
            ) == [0, 1]
            search = GridSearchCV(selector, {"k": [0, 2]}, cv=2, error_score="raise")
            assert search.fit(X[:, :9], y, **metadata).best_params_ == {"k": 2}
        with pytest.raises(ValueError, match="fitted with given"):
            selector.score(X[:, :9], y)
        with pytest.raises(ValueError, match="'joint' cannot use given"):
            ETICSelector(strategy="joint").fit(X, y, given=z)


class TestConditional:
    @pytest.fixture
    def data(self, rng):
        X = pd.DataFrame(rng.normal(size=(600, 30))).add_prefix("x")
        X["kind"] = rng.choice(["a", "b", "c"], 600)
        X["copy"] = X["x0"] + rng.normal(size=600) / 2
        # It is the best column alone, and needless once both of its parts are chosen.
        X["sum"] = X["x0"] + X["x1"] + rng.normal(size=600) / 2
        y = (
            X["x0"]
            + X["x1"]
            + X["x2"] ** 2 / 2
            + (X["kind"] == "b")
            + rng.normal(size=600) / 2
        )
        return X, y

    def test_stops_by_itself_and_drops_what_later_columns_explain(self, data):
        selector = automatic().fit(*data)
        results = pd.DataFrame(selector.results_).set_index("name")
        assert results["score"].idxmax() == "sum"
        assert set(selector.get_feature_names_out()) == {"x0", "x1", "x2", "kind"}
        assert results["step_pvalue"].notna().equals(results["kept"])
        assert selector.step_scores_.min() > 3

    def test_keeps_nothing_of_noise(self, rng):
        runs = (
            automatic().fit(rng.normal(size=(100, 30)), rng.normal(size=100))
            for _ in range(40)
        )
        assert sum(bool(kept(selector)) for selector in runs) <= binom.isf(
            1e-3, 40, 0.05
        )

    @pytest.mark.parametrize("k", [0, 1, 6, "all"])
    def test_a_count(self, data, k):
        selector = ETICSelector(k, strategy="conditional").fit(*data)
        assert (
            len(kept(selector))
            == len(selector.step_scores_)
            == (33 if k == "all" else k)
        )
        assert sorted(selector.ranking_) == list(range(1, 34))
        assert k in (0, 1) or {0, 1, 2, 30} <= set(kept(selector))

    def test_keep_classes_gaps_and_the_order_of_rows(self, data, rng):
        X, y = data
        X["x9"], labels = (
            X["x9"].where(X["x8"] > -1),
            pd.qcut(y, 3, labels=False).astype(str),
        )
        selector = automatic(keep="x9").fit(X, labels)
        assert selector.ranking_[9] == 1 and {2, 30} <= set(kept(selector))
        rows = y.sort_values().index
        assert kept(automatic(keep="x9").fit(X.loc[rows], labels[rows])) == kept(
            selector
        )

    def test_a_target_that_its_columns_determine(self, rng):
        X = rng.normal(size=(200, 10))
        assert kept(automatic().fit(X, X[:, 3] - X[:, 5])) == [3, 5]

    def test_auto_needs_it(self, data):
        with pytest.raises(ValueError, match="k='auto' needs strategy='conditional'"):
            ETICSelector("auto").fit(*data)


@pytest.mark.parametrize(
    "selector",
    [
        ETICSelector(2),
        ETICSelector(fdr=0.01),
        ETICSelector(2, strategy="nonredundant"),
        automatic(),
    ],
)
def test_stability(selector, rng):
    X = rng.normal(size=(300, 12))
    y = X[:, 0] + X[:, 1] ** 2 + rng.normal(size=300) / 2
    selector = sklearn.clone(selector).set_params(n_resamples=6)
    stability = selector.fit(X, y).stability_
    assert stability[:2].tolist() == [1, 1] and stability[2:].max() < 0.5
    assert_array_equal(selector.results_["stability"], stability)
    assert_array_equal(
        selector.set_params(n_jobs=2).fit(X[::-1], y[::-1]).stability_, stability
    )
    assert not hasattr(selector.set_params(n_resamples=0).fit(X, y), "stability_")


def test_near_copies_share_their_stability(rng):
    y = rng.normal(size=200)
    X = rng.normal(y)[:, None] + rng.normal(size=(200, 4)) / 10
    stability = ETICSelector(1, n_resamples=40).fit(X, y).stability_
    assert stability.sum() == pytest.approx(1) and stability.max() < 0.9


@pytest.mark.parametrize("weights", [None, np.linspace(1, 5, 300)])
@pytest.mark.parametrize("slope", [0, 1])
def test_rough_pvalues_leave_the_best_column_and_its_pvalue(slope, weights, rng):
    X, z = rng.normal(size=(300, 40)), rng.normal(size=(300, 1))
    X[:, 10:16] = X[:, [9]]  # more ties than a first round of contenders
    X[::7, 3] = np.nan
    y = np.digitize(slope * X[:, 9] + z[:, 0] + rng.normal(size=300), range(-3, 4))
    study = Study.read(
        {"X": X, "y": y.astype(str)}, given=z, sample_weight=weights, allow_gaps=True
    )
    data = study.table, study.target, basis_of(study), Workers()
    level = np.log(0.05 / 40)
    close, rough = screen_residuals(*data), screen_residuals(*data, level)
    first, second = (merits(e.log_pvalues, e.scores, level) for e in (close, rough))
    best = second == second.max()
    assert best[first.argmax()]
    assert_allclose(rough.log_pvalues[best], close.log_pvalues[best], rtol=1e-4)
    assert not np.allclose(rough.log_pvalues, close.log_pvalues, rtol=1e-4)
