"""The guards that every entry point shares."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from sklearn import config_context
from sklearn.datasets import load_iris, load_wine
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from support import assert_level, close

from sketic import (
    AdaptiveTest,
    ConditionalTest,
    ETICSelector,
    ETICTest,
    HSICTest,
    MutualIndependenceTest,
    TimeSeriesTest,
    etic_regression,
    independence_test,
    ksample_test,
    pairwise_etic,
)
from sketic._screening.strategies import Strategy
from sketic.causal import pgmpy_test, pvalue

STEPS = np.arange(300)
DAYS = pd.date_range("2020-01-01", periods=300)
KINDS = {
    "trend": lambda e: e + (STEPS / 100) ** 2,
    "season": lambda e: e + 3 * np.sin(STEPS * np.pi / 6),
    "seasonal spread": lambda e: e * np.exp(np.sin(STEPS * np.pi / 15)),
    "random walk": np.cumsum,
    "AR(0.9)": lambda e: lfilter([1], [1, -0.9], e),
    "flags": lambda e: lfilter([1], [1, -0.9], e) > 0,
}
PLAIN = {
    "adaptive": lambda f: AdaptiveTest(n_permutations=9).fit(f[["x"]], f["y"]),
    "etic": lambda f: ETICTest(n_permutations=9).fit(f[["x"]], f["y"]),
    "hsic": lambda f: HSICTest(n_permutations=9).fit(f[["x"]], f["y"]),
    "function": lambda f: independence_test(f["x"], f["y"], n_permutations=9),
    "conditional": lambda f: ConditionalTest().fit(
        f[["x"]], f["y"], given=np.sin(STEPS**2.0)
    ),
    "mutual": lambda f: MutualIndependenceTest(n_permutations=9).fit(f),
    "matrix": lambda f: pairwise_etic(f, return_pvalues=True),
    "matrix with given": lambda f: pairwise_etic(
        f, given=np.sin(STEPS**2.0), return_pvalues=True
    ),
    "plug-in": lambda f: pvalue(f["x"], f["y"], n_permutations=9),
    "graph search": pgmpy_test,
}
SCREENING = {
    "selector": lambda f: ETICSelector(1).fit(f[["x"]], f["y"]),
    "selector with given": lambda f: ETICSelector(1).fit(
        f[["x"]], f["y"], given=np.sin(STEPS**2.0)
    ),
    "score function": lambda f: etic_regression(f[["x"]], f["y"]),
}
EVERY = PLAIN | SCREENING
# Those that take given, blocks and groups, as functions that return one p-value.
ADJUSTING = {
    "function": lambda f, **m: (
        independence_test(f["x"], f["y"], random_state=0, **m).pvalue
    ),
    "selector": lambda f, **m: ETICSelector(1).fit(f[["x"]], f["y"], **m).pvalues_[0],
    "matrix": lambda f, **m: pairwise_etic(f, return_pvalues=True, **m)[1].iloc[0, 1],
}
SUBJECT, VISIT = np.divmod(STEPS, 6)


def each(runs):
    return pytest.mark.parametrize("run", runs.values(), ids=runs)


def panel(rng, slope=0.0):
    """Unrelated x and y, each with the subjects' own levels and a slope over visits."""
    values = 2 * rng.normal(size=(50, 2))[SUBJECT] + rng.normal(size=(300, 2))
    return pd.DataFrame(values + slope * VISIT[:, None], columns=["x", "y"])


def pair(kind, rng, index=None):
    return pd.DataFrame(
        {name: KINDS[kind](rng.normal(size=300)) for name in "xy"}, index
    )


@each(PLAIN)
class TestPlainTests:
    @pytest.mark.parametrize("kind", ["random walk", "AR(0.9)", "season"])
    @pytest.mark.parametrize("index", [DAYS, DAYS.to_period("D"), DAYS - DAYS[0]])
    def test_refuse_series_with_a_time_index(self, run, kind, index, rng):
        with pytest.raises(ValueError, match="Use TimeSeriesTest"):
            run(pair(kind, rng, index).sample(frac=1, random_state=0))


@each(EVERY)
class TestEveryEntryPoint:
    @pytest.mark.parametrize("kind", ["random walk", "AR(0.9)"])
    def test_warn_of_series_without_a_time_index(self, run, kind, rng):
        with pytest.warns(UserWarning, match="Use TimeSeriesTest"):
            run(pair(kind, rng))

    @pytest.mark.parametrize("index", [None, DAYS])
    def test_accept_one_series_beside_noise(self, run, index, rng):
        assert (
            run(pair("random walk", rng, index).assign(y=rng.normal(size=300)))
            is not None
        )

    def test_accept_sorted_rows(self, run, rng):
        x, e = rng.normal(size=(2, 300))
        for y in (x**2, x + e / 20, x + e):
            assert run(pd.DataFrame({"x": x, "y": y}).sort_values("x")) is not None
        shift = 5 * rng.normal(size=5)[STEPS // 60]
        assert run(pd.DataFrame({"x": x + shift, "y": e + shift})) is not None

    def test_accept_classes_that_are_nearly_sorted(self, run, rng):
        """As in gene expression: uneven classes, some in several runs."""
        label = np.repeat(
            [0, 7, 0, 1, 4, 5, 2, 6, 3], [30, 8, 100, 40, 20, 22, 30, 15, 35]
        )
        x, y = 3 * rng.normal(size=(2, 9))[:, label] + rng.normal(size=(2, 300))
        for other in (y, label):
            assert run(pd.DataFrame({"x": x, "y": other})) is not None

    def test_warn_of_a_trait_that_repeats_within_subjects(self, run, rng):
        with pytest.warns(UserWarning, match="pass groups="):
            run(panel(rng).assign(x=rng.normal(size=50)[SUBJECT]))

    @pytest.mark.parametrize(
        "times",
        [DAYS[VISIT], DAYS.to_period("D")[VISIT], DAYS.date[VISIT], 1980 + VISIT],
    )
    def test_refuse_a_panel(self, run, times, rng):
        frame = panel(rng).set_index([SUBJECT, times])
        with pytest.raises(ValueError, match=r"For a panel.*given=.*groups="):
            run(frame.sample(frac=1, random_state=0))

    def test_refuse_a_panel_that_shares_only_its_periods(self, run, rng):
        frame = panel(rng).set_index([DAYS[SUBJECT], VISIT.astype(str)])
        with pytest.raises(ValueError, match="For a panel"):
            run(frame)

    def test_accept_a_panel_of_independent_rows(self, run, rng):
        frame = pd.DataFrame(rng.normal(size=(300, 2)), columns=["x", "y"])
        assert run(frame.set_index([SUBJECT, DAYS[VISIT]])) is not None


@each(SCREENING)
def test_screening_follows_a_time_index_or_refuses_it(run, rng):
    frame = pair("random walk", rng, DAYS)
    if run is SCREENING["selector with given"]:
        with pytest.raises(ValueError, match="The selector follows a time index"):
            run(frame)
    else:
        assert run(frame) is not None


def test_short_tables_sorted_by_class_are_not_series(rng):
    label = np.repeat([0, 7, 0, 1, 4, 0, 5, 2, 6, 3], [9, 2, 36, 10, 6, 1, 7, 9, 4, 12])
    X = 1.5 * rng.normal(size=(8, 40))[label] + rng.normal(size=(96, 40))
    assert ETICSelector().fit(X, label).pvalues_.min() < 1e-6
    assert min(independence_test(x, label, n_permutations=9).pvalue for x in X.T) <= 0.1


def test_the_message_names_the_column_among_many(rng):
    X = pd.DataFrame(rng.normal(size=(300, 150))).add_prefix("c")
    X["c0"], X["c77"] = STEPS, rng.normal(size=50)[SUBJECT]
    with pytest.warns(UserWarning, match="column 'c77' of X and y"):
        ETICSelector().fit(X, panel(rng)["y"])


@each(ADJUSTING)
class TestRepeatedMeasures:
    @pytest.mark.parametrize("name", ["blocks", "given"])
    @pytest.mark.parametrize("rows", [STEPS, VISIT.argsort(kind="stable")])
    def test_subjects_who_change_are_not_blocks(self, run, name, rows, rng):
        frame = panel(rng, slope=0.3).iloc[rows]
        with pytest.raises(ValueError, match=r"follow the order.*groups="):
            run(frame, **{name: SUBJECT[rows].astype(str)})

    def test_small_blocks_may_be_sorted_by_a_variable(self, run, rng):
        frame = panel(rng)
        frame["y"] += 2 * frame["x"]
        assert run(frame.iloc[np.lexsort((frame["x"], SUBJECT))], blocks=SUBJECT) < 0.01

    def test_the_recipe_for_a_panel_works(self, run, rng):
        index = pd.MultiIndex.from_arrays([SUBJECT, DAYS[VISIT]])
        labels = index.to_frame().set_axis(["subject", "period"], axis=1)
        recipe = {"given": labels.astype("category"), "groups": labels["subject"]}
        frames = [panel(rng, slope=0.5).set_index(index) for _ in range(10)]
        assert_level([run(frame, **recipe) for frame in frames])
        assert run(frames[0].assign(y=lambda f: f["y"] + f["x"]), **recipe) < 1e-3

    def test_a_given_that_explains_the_order_is_accepted(self, run, rng):
        z = rng.normal(size=50)[SUBJECT]
        frame = pd.DataFrame(rng.normal(size=(300, 2)), columns=["x", "y"])
        assert run(frame.add(4 * np.abs(z), axis=0), given=z) > 1e-4


class TestPanelsAreNotSeries:
    @pytest.mark.parametrize("order", [[0, 1], [1, 0]])
    def test_refused_whatever_the_values(self, order, rng):
        frame = pd.DataFrame(rng.normal(size=(300, 2)))
        frame = frame.set_index([VISIT, DAYS[SUBJECT]]).reorder_levels(order)
        with pytest.raises(ValueError, match=r"not one series.*given=.*groups="):
            TimeSeriesTest().fit(frame[[0]], frame[1])

    @pytest.mark.parametrize(
        "levels", [[0 * STEPS, DAYS], [DAYS.month, DAYS], [1950 + SUBJECT, VISIT]]
    )
    def test_one_series_may_have_two_levels(self, levels, rng):
        frame = pair("random walk", rng).set_index(levels)
        assert TimeSeriesTest().fit(frame[["x"]], frame["y"]).pvalue_ > 1e-4


class TestWholeBlocks:
    @pytest.mark.parametrize("Test", [AdaptiveTest, ETICTest, HSICTest])
    def test_a_shared_schedule_is_refused_and_its_cures_work(self, Test, rng):
        X, y = VISIT[:, None], panel(rng, slope=0.5)["y"]
        with pytest.raises(ValueError, match=r"X has the same.*'within'.*groups="):
            Test(permute="whole").fit(X, y, blocks=SUBJECT)
        with pytest.raises(ValueError, match="y has the same"):
            Test(permute="whole").fit(y.to_frame(), VISIT.astype(str), blocks=SUBJECT)
        assert Test(n_permutations=99).fit(X, y, blocks=SUBJECT).pvalue_ <= 0.01
        assert independence_test(X, y, groups=SUBJECT).pvalue < 1e-3

    def test_with_subjects_who_leave_early(self, rng):
        rows = 3 + SUBJECT % 4 > VISIT
        with pytest.raises(ValueError, match="X has the same"):
            independence_test(
                VISIT[rows],
                panel(rng)["y"][rows],
                blocks=SUBJECT[rows],
                permute="whole",
            )

    def test_with_visits_that_are_a_little_late(self, rng):
        days, options = 30 * VISIT + rng.poisson(2, 300), {"n_permutations": 9}
        with pytest.warns(UserWarning, match="X has nearly the same"):
            independence_test(
                days, panel(rng)["y"], blocks=SUBJECT, permute="whole", **options
            )


NAMES = ["y", "given", "blocks", "groups", "sample_weight"]


class TestIndexes:
    @pytest.fixture
    def data(self, rng):
        values = [*rng.normal(size=(2, 300)), STEPS % 3, SUBJECT, 1 + VISIT]
        return dict(zip(NAMES, values, strict=True))

    @pytest.mark.parametrize(("first", "second"), list(combinations(NAMES, 2)))
    def test_each_is_compared_with_every_other(self, data, first, second, rng):
        X, message = rng.normal(size=(300, 1)), f"indexes of {first} and {second}"
        data[first] = pd.Series(data[first])
        data[second] = pd.Series(data[second]).sample(frac=1, random_state=0)
        with pytest.raises(ValueError, match=message):
            independence_test(X, **data)
        with pytest.warns(UserWarning, match=message):
            ETICSelector(1).fit(X, **data)
        if first != "y" and second != "sample_weight":
            with pytest.raises(ValueError, match=message):
                pairwise_etic(X, **{name: data[name] for name in (first, second)})

    def test_blocks_of_a_plain_test(self, data, rng):
        y, blocks = pd.Series(data["y"]), pd.Series(data["blocks"])[::-1]
        with pytest.raises(ValueError, match="indexes of y and blocks"):
            ETICTest().fit(rng.normal(size=(300, 1)), y, blocks=blocks)


class TestGroups:
    @pytest.fixture
    def data(self, rng):
        """Traits of 100 subjects, of which only the first matters."""
        subject = np.arange(500) // 5
        X = rng.normal(size=(100, 100))[subject]
        y = 1.5 * X[:, 0] + rng.normal(size=100)[subject] + rng.normal(size=500) / 2
        return X, y, subject

    def test_the_selector_holds_its_level(self, data):
        X, y, subject = data
        selector = ETICSelector(fdr=0.05).fit(X, y, groups=subject)
        assert selector.get_support()[0] and selector.get_support().sum() <= 3
        assert_level(selector.pvalues_[1:])
        with pytest.warns(UserWarning, match="pass groups="):
            assert ETICSelector(fdr=0.05).fit(X, y).get_support().sum() > 20

    @pytest.mark.parametrize(
        ("strategy", "k"),
        [("marginal", 1), ("nonredundant", 1), ("conditional", "auto")],
    )
    def test_strategies(self, data, strategy, k):
        X, y, subject = data
        selector = ETICSelector(k, strategy=strategy, alpha=0.001)
        selector.fit(X[:, :20], y, groups=subject)
        assert selector.get_support(indices=True).tolist() == [0]
        assert selector.score(X[:, :20], y, groups=subject) == close(
            ConditionalTest()
            .fit(X[:, :1], y, groups=subject)
            .score(X[:, :1], y, groups=subject)
        )
        with pytest.raises(ValueError, match="score needs groups"):
            selector.score(X[:, :20], y)

    def test_what_cannot_use_them(self, data):
        X, y, subject = data
        with pytest.raises(ValueError, match="'joint' cannot use groups"):
            ETICSelector(strategy="joint").fit(X, y, groups=subject)
        with pytest.raises(ValueError, match="at least 4 groups"):
            ETICSelector(n_resamples=2).fit(X, y, groups=subject % 3)

    def test_halves_keep_clusters_whole(self, data, monkeypatch):
        X, y, subject = data
        select, sizes = Strategy.select, []

        def watched(self, study):
            sizes.append(np.bincount(study.survey.clusters).tolist())
            return select(self, study)

        monkeypatch.setattr(Strategy, "select", watched)
        selector = ETICSelector(1, n_resamples=2).fit(X[:, :5], y, groups=subject)
        assert sizes == [[5] * 100, [5] * 50, [5] * 50]
        assert selector.stability_.tolist() == [1, 0, 0, 0, 0]

    def test_a_target_that_is_zero_outside_one_cluster(self, rng):
        site = STEPS // 30
        y = (site == 0) * rng.exponential(size=300)
        selector = ETICSelector(1).fit(rng.normal(size=(300, 20)), y, groups=site)
        assert selector.pvalues_.min() > 1e-4

    def test_the_matrix_gives_each_pair_its_test(self, data):
        X, y, subject = data
        table = np.c_[y, X[:, :8]]
        sizes, pvalues = pairwise_etic(table, groups=subject, return_pvalues=True)
        test = ConditionalTest().fit(table[:, :1], X[:, 0], groups=subject)
        expected = test.corrected_effect_size_, test.pvalue_
        assert (sizes[0, 1], pvalues[0, 1]) == close(expected)
        assert_level(pvalues[1:, 1:][np.triu_indices(8, 1)])

    @pytest.mark.parametrize("is_requested", [False, True])
    def test_a_search_routes_them_only_on_request(self, data, is_requested):
        X, y, subject = (
            each[np.argsort(np.sin(np.arange(500.0) ** 2))] for each in data
        )
        with config_context(enable_metadata_routing=True):
            selector = ETICSelector(fdr=0.05, keep=[0])
            if is_requested:
                selector.set_fit_request(groups=True)
            pipeline = make_pipeline(selector, Ridge())
            search = GridSearchCV(pipeline, {"ridge__alpha": [1]}, cv=GroupKFold(2))
            search.fit(X, y, groups=subject)
        assert (search.best_estimator_[0].get_support().sum() <= 3) == is_requested


def test_series_of_flags_and_of_changing_spread(rng):
    with pytest.warns(UserWarning, match="Use TimeSeriesTest"):
        PLAIN["adaptive"](pair("flags", rng))
    with pytest.raises(ValueError, match="Use TimeSeriesTest"):
        PLAIN["adaptive"](pair("seasonal spread", rng, DAYS))


def test_tables_sorted_by_class_are_not_series():
    for X, y in (load_iris(return_X_y=True), load_wine(return_X_y=True)):
        assert independence_test(X, y, n_permutations=99).pvalue <= 0.01
        assert independence_test(X[:, :2], X[:, 2:], n_permutations=99).pvalue <= 0.01
    assert (
        ksample_test(np.sort(X[:, 0]), np.sort(X[:, 1]), n_permutations=99).pvalue
        <= 0.01
    )


def test_what_allows_for_the_order_is_not_refused(rng):
    frame = pair("trend", rng, DAYS)
    assert ConditionalTest().fit(frame[["x"]], frame["y"], given=DAYS).pvalue_ > 1e-4
    subject = STEPS // 6
    x, y = rng.normal(size=(2, 50))[:, subject] + rng.normal(size=(2, 300)) / 3
    with pytest.warns(UserWarning, match="pass groups="):
        independence_test(x, y, n_permutations=9)
    for options in (
        {"groups": subject},
        {"blocks": subject},
        {"blocks": subject, "permute": "whole"},
    ):
        assert independence_test(x, y, random_state=0, **options).pvalue > 0.001
