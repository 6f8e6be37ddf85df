import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sketic import (
    AdaptiveTest,
    ConditionalTest,
    ETICSelector,
    ETICTest,
    HSICTest,
    pairwise_etic,
    power_curve,
)
from sketic.datasets import make_independent, make_linear, make_parabola, make_sine
from sketic.plot import (
    BandwidthDisplay,
    DependenceMatrixDisplay,
    FeatureScoresDisplay,
    LocalDependenceDisplay,
    NullDistributionDisplay,
    PowerCurveDisplay,
)

pd = pytest.importorskip("pandas")
plt = pytest.importorskip("matplotlib.pyplot")
plt.switch_backend("agg")

CURVE = {"test": ["a", "a"], "n": [9, 3], "power": [1, 0.5], "standard_error": [0, 0.1]}
DISPLAYS = [
    BandwidthDisplay([1, 2], [1], [[0, np.nan]]),
    DependenceMatrixDisplay(np.eye(3)),
    FeatureScoresDisplay([1, 2]),
    LocalDependenceDisplay([0, 1], [0, 1], [0, 0]),
    NullDistributionDisplay([0, 0], 0),
    PowerCurveDisplay(CURVE, "n"),
]


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def texts(artists):
    return [artist.get_text() for artist in artists]


def legend(display):
    return texts(display.ax_.get_legend().get_texts())


def test_importing_leaves_matplotlib_alone():
    code = "import sys, sketic.plot; sys.exit('matplotlib' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("display", DISPLAYS)
def test_missing_matplotlib_names_the_cure(display, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(ImportError, match="pip install matplotlib"):
        display.plot()


@pytest.mark.parametrize("display", DISPLAYS)
def test_plot_draws_on_the_given_axes(display):
    figure, ax = plt.subplots()
    assert display.plot(ax=ax) is display
    assert (display.ax_, display.figure_) == (ax, figure)
    assert ax.has_data()
    assert len(plt.get_fignums()) == 1
    figure.canvas.draw()


def test_null_shows_the_fitted_values():
    test = ETICTest(n_permutations=99, random_state=0)
    test.fit(*make_independent(30, random_state=0))
    display = NullDistributionDisplay.from_estimator(test, observed_kw={"lw": 5})
    assert display.bars_.datavalues.sum() == 99
    assert display.observed_line_.get_xdata()[0] == test.statistic_
    assert display.observed_line_.get_linewidth() == 5
    assert display.critical_line_.get_xdata()[0] == test.critical_value_
    assert display.ax_.get_xlabel() == "ETIC"
    assert not display.ax_.texts


@pytest.mark.parametrize(("statistic", "is_far"), [(1.5, False), (50, True)])
def test_a_far_statistic_does_not_squash_the_null(statistic, is_far):
    ax = NullDistributionDisplay(np.linspace(0, 1, 99), statistic).plot().ax_
    assert ax.get_xlim()[1] < 2
    assert (ax.get_xlim()[1] < statistic) == is_far
    assert texts(ax.texts) == ["50"] * is_far


def test_an_infinite_critical_value_is_explained():
    test = AdaptiveTest(null="permutation", n_permutations=9, random_state=0)
    display = NullDistributionDisplay.from_estimator(
        test.fit(*make_sine(random_state=0))
    )
    assert display.critical_line_ is None
    assert "no rejection possible at α = 0.05" in legend(display)
    assert display.ax_.get_xlabel() == "combined z-score"


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"null": "asymptotic"}, "asymptotic"), ({"n_permutations": 0}, "=0")],
)
def test_no_permutation_null(options, cause):
    test = ETICTest(**options).fit(*make_linear(random_state=0))
    with pytest.raises(ValueError, match=f"{cause}. Fit it with null='permutation'"):
        NullDistributionDisplay.from_estimator(test)


@pytest.mark.parametrize(
    ("kind", "unfitted"),
    [
        (NullDistributionDisplay, ETICTest()),
        (BandwidthDisplay, AdaptiveTest()),
        (FeatureScoresDisplay, SelectKBest()),
    ],
)
def test_unfitted_and_wrong_estimators(kind, unfitted):
    with pytest.raises(NotFittedError):
        kind.from_estimator(unfitted)
    with pytest.raises(TypeError, match="got StandardScaler"):
        kind.from_estimator(StandardScaler().fit([[0], [1]]))


@pytest.mark.parametrize("prefix", ["", "hsictest__"])
def test_bandwidth_cells_hold_the_searchs_scores(prefix):
    test = HSICTest(n_permutations=0, random_state=0)
    x, y = f"{prefix}bandwidth_x", f"{prefix}bandwidth_y"
    search = GridSearchCV(
        make_pipeline(StandardScaler(), test) if prefix else test,
        {x: [4, 0.25, 1], y: [2, 1]},
        cv=2,
    ).fit(*make_sine(random_state=0))
    display = BandwidthDisplay.from_estimator(search)
    table = pd.DataFrame(search.cv_results_).pivot(
        index=f"param_{y}", columns=f"param_{x}", values="mean_test_score"
    )
    assert_array_equal(display.image_.get_array(), table)
    assert texts(display.ax_.get_xticklabels()) == ["0.25", "1", "4"]
    column, row = display.best_.get_xydata()[:4].mean(axis=0).astype(int)
    assert search.best_params_ == {x: table.columns[column], y: table.index[row]}


def test_bandwidth_takes_the_best_over_other_parameters():
    grid = {"bandwidth_x": [0.25, 1], "marginals": ["raw", "rank"]}
    test = AdaptiveTest(param_grid=grid, n_permutations=49, random_state=0)
    display = BandwidthDisplay.from_estimator(test.fit(*make_sine(random_state=0)))
    assert_array_equal(display.scores[0], test.results_["z_score"].reshape(2, 2).max(1))
    assert texts(display.ax_.get_yticklabels()) == ["fixed"]


def test_bandwidth_leaves_untried_pairs_empty():
    test = AdaptiveTest([HSICTest(1, 1), HSICTest(2, 2)], n_permutations=9)
    display = BandwidthDisplay.from_estimator(test.fit(*make_sine(random_state=0)))
    assert_array_equal(np.isfinite(display.scores), np.eye(2))


def test_bandwidth_asks_which_step():
    pipeline = make_pipeline(ETICSelector(k=1), HSICTest(n_permutations=0))
    grid = {"eticselector__bandwidth_x": [1], "hsictest__bandwidth_x": [2, 3]}
    search = GridSearchCV(pipeline, grid, cv=2)
    search.fit(*make_linear(n_features=2, random_state=0))
    with pytest.raises(ValueError, match="Choose one step"):
        BandwidthDisplay.from_estimator(search)
    with pytest.raises(ValueError, match="must have searched bandwidth_x"):
        BandwidthDisplay.from_estimator(search, step="test")
    assert BandwidthDisplay.from_estimator(search, step="hsictest").bandwidths_x == [
        2,
        3,
    ]


@pytest.mark.parametrize(
    "selector", [ETICSelector(k=1), SelectKBest(f_regression, k=1)]
)
def test_features_are_ranked_and_named(selector):
    X, y = make_linear(n_features=4, random_state=0)
    selector.fit(pd.DataFrame(X[:, ::-1], columns=list("abcd")), y)
    options = {"measure": "score", "max_features": 3}
    display = FeatureScoresDisplay.from_estimator(selector, **options)
    assert_allclose(display.bars_.datavalues, np.sort(selector.scores_)[:0:-1])
    assert texts(display.ax_.get_yticklabels())[0] == "d"
    assert [bar.get_alpha() for bar in display.bars_] == [None, 0.3, 0.3]
    assert legend(display) == ["selected", "not selected"]


def test_a_selected_feature_is_shown_whatever_its_score():
    display = FeatureScoresDisplay([1, np.nan, 3, np.inf], support=[1, 0, 0, 0])
    assert_array_equal(display.plot(max_features=2).shown_, [3, 0])
    assert_array_equal(display.plot().shown_, [3, 2, 0, 1])
    assert_allclose(display.bars_.datavalues, [3.6, 3, 1, 0])
    with pytest.raises(ValueError, match="one name for each of the 2 features"):
        FeatureScoresDisplay([1, 2], feature_names=["a"]).plot()


def test_matrix_puts_dependent_columns_side_by_side():
    a, b = np.random.default_rng(0).normal(size=(2, 100))
    frame = pd.DataFrame({"a": a, "b": b, "a2": a**2, "b2": b**2})
    display = DependenceMatrixDisplay.from_data(frame)
    names = texts(display.ax_.get_yticklabels())
    assert "".join(name[0] for name in names) in ("aabb", "bbaa")
    assert_allclose(display.image_.get_array(), pairwise_etic(frame).loc[names, names])
    assert_array_equal(display.plot(cluster=False).order_, range(4))


def test_matrix_must_be_square():
    assert_array_equal(DependenceMatrixDisplay.from_matrix([[1]]).order_, [0])
    with pytest.raises(ValueError, match=r"square; got shape \(5, 2\)"):
        DependenceMatrixDisplay.from_matrix(np.ones((5, 2)))


@pytest.mark.parametrize("table", [dict, pd.DataFrame])
def test_power_curves_are_sorted_by_the_parameter(table):
    display = PowerCurveDisplay.from_results(table(CURVE), alpha=0.05)
    assert_array_equal(display.lines_[0].get_xydata(), [[3, 0.5], [9, 1]])
    assert display.bands_[0].get_paths()[0].vertices[:, 1].min() == 0.4
    assert (display.ax_.get_xlabel(), legend(display)) == ("n", ["a", "level"])
    with pytest.raises(ValueError, match="as power_curve returns"):
        PowerCurveDisplay.from_results(table(CURVE | {"other": [1, 2]}))


def test_power_from_estimator_draws_power_curve():
    tests = [ETICTest(n_permutations=19), HSICTest(n_permutations=19)]
    arguments = tests, make_linear, "n_samples", [8, 16]
    options = {"n_trials": 8, "alpha": 0.2, "random_state": 0}
    display = PowerCurveDisplay.from_estimator(*arguments, **options)
    drawn = np.concatenate([line.get_ydata() for line in display.lines_])
    assert_array_equal(drawn, power_curve(*arguments, **options)["power"])


def samples():
    X, y = make_parabola(120, n_features=3, random_state=0)
    heavy = np.random.default_rng(0).standard_cauchy((60, 2))
    return {
        "one column": (X[:, :1], y),
        "many columns": (X, y),
        "wider y": (y[:, None], X),
        "table": (X[:, :1].round(), (2 * y).round()),
        "classes": (X, np.where(y > 0.3, "high", "low")),
        "heavy tails": (heavy[:, :1], heavy.sum(axis=1)),
        "constant": (X, 0 * y),
    }


@pytest.mark.parametrize("kind", [ETICTest, HSICTest])
@pytest.mark.parametrize("name", samples())
def test_shares_sum_to_the_statistic_and_follow_their_rows(kind, name):
    X, y = samples()[name]
    test = kind(0.5, regularization=2, n_permutations=0).fit(X, y)
    shares = LocalDependenceDisplay.from_estimator(test, X, y).shares
    assert shares.sum() == pytest.approx(test.statistic_, rel=1e-4, abs=1e-12)
    if name != "heavy tails":  # an outlier's potential is only loosely determined
        backwards = LocalDependenceDisplay.from_estimator(test, X[::-1], y[::-1]).shares
        assert_allclose(backwards[::-1], shares, atol=1e-3 * abs(shares).max() + 1e-12)


@pytest.mark.parametrize("method", ["landmarks", "random_features"])
def test_shares_of_an_approximate_statistic(method):
    X, y = samples()["many columns"]
    test = ETICTest(method=method, n_components=20, n_permutations=0, random_state=0)
    shares = LocalDependenceDisplay.from_estimator(test.fit(X, y), X, y).shares
    assert shares.sum() == pytest.approx(test.statistic_, rel=1e-4)


def test_shares_of_the_best_candidate_with_blocks():
    X, y = make_parabola(random_state=0)
    blocks = np.arange(100) % 4
    tests = [HSICTest(9, 9), ETICTest(marginals="block_rank")]
    test = AdaptiveTest(tests, n_permutations=49, random_state=0).fit(X, y, blocks)
    display = LocalDependenceDisplay.from_estimator(test, X, y, blocks=blocks)
    assert test.best_index_ == 1
    assert display.shares.sum() == pytest.approx(test.results_["statistic"][1], 1e-4)


@pytest.mark.parametrize("test", [ETICTest(), HSICTest()])
@pytest.mark.parametrize("decimals", [0, 9])
def test_shares_point_at_the_dependent_rows(test, decimals):
    x, y = np.random.default_rng(0).normal(size=(2, 400))
    in_tail = x > 1
    x, y = np.round([x, np.where(in_tail, x, y)], decimals)
    display = LocalDependenceDisplay.from_estimator(test, x, y)
    assert in_tail[np.argsort(-display.shares)[:20]].all()
    assert display.shares[in_tail].sum() > 0.7 * display.shares.sum()
    assert_array_equal(display.scatter_.get_array(), display.shares)


def test_local_draws_the_named_columns():
    X, y = make_parabola(n_features=2, random_state=0)
    frame = pd.DataFrame(X, columns=["a", "b"])
    labels = pd.Series(np.where(y > 0.3, "high", "low"), name="level")
    draw = LocalDependenceDisplay.from_estimator
    display = draw(ETICTest(), frame, labels, x_column="b")
    assert_array_equal(display.scatter_.get_offsets()[:, 0], X[:, 1])
    assert (display.ax_.get_xlabel(), display.ax_.get_ylabel()) == ("b", "level")
    assert sorted(texts(display.ax_.get_yticklabels())) == ["high", "low"]
    for column in ("c", 2):
        with pytest.raises(ValueError, match="x_column must hold column names"):
            draw(ETICTest(), frame, y, x_column=column)
    with pytest.raises(ValueError, match="no coordinates"):
        draw(ETICTest(metric_x="precomputed"), abs(y - y[:, None]), y)
    with pytest.raises(TypeError, match="pass its last step"):
        draw(make_pipeline(ETICTest()), X, y)


def test_scores_within_their_noise_look_alike():
    scores = [[-0.141, -0.139], [-0.140, -0.142]]
    display = BandwidthDisplay([1, 4], [1, 4], scores, noise=0.5).plot()
    assert np.ptp(display.image_.norm(np.ravel(scores))) < 0.01
    assert display.best_ is None


def test_a_grid_may_hold_auto(rng):
    X = rng.normal(size=(60, 3))
    search = GridSearchCV(ETICSelector(1), {"bandwidth_x": ["auto", 1.0]}, cv=2)
    display = BandwidthDisplay.from_estimator(search.fit(X, X[:, 0]))
    assert [t.get_text() for t in display.ax_.get_xticklabels()] == ["1", "auto"]


def test_an_asymptotic_null_is_a_density(rng):
    x, y, z = rng.normal(size=(3, 100))
    test = ConditionalTest().fit(x[:, None], y, given=z)
    display = NullDistributionDisplay.from_estimator(test)
    places, heights = display.density_.get_data()
    assert display.bars_ is None and display.ax_.get_ylabel() == "density"
    tail = places >= test.critical_value_
    assert np.trapezoid(heights[tail], places[tail]) == pytest.approx(0.05, abs=0.003)


def test_the_views_have_no_bandwidths_to_draw():
    test = AdaptiveTest(n_permutations=19).fit(*make_linear(random_state=0))
    with pytest.raises(ValueError, match="must have searched bandwidth"):
        BandwidthDisplay.from_estimator(test)


@pytest.mark.parametrize("view", ["fine", "rung1", "near"])
def test_the_shares_of_two_views_lie_where_the_link_does(view, rng):
    x, y = rng.uniform(size=(2, 600))
    y[x > 0.85] += 1
    test = AdaptiveTest(n_permutations=9).fit(x[:, None], y)
    test._best_views = {(view, "trend"): (1, 0)}
    shares = LocalDependenceDisplay.from_estimator(test, x[:, None], y).shares
    assert shares[x > 0.85].mean() > 4 * abs(shares[x < 0.7].mean()) > 0


def test_a_selection_is_drawn_in_its_own_order(rng):
    a, b, noise = rng.normal(size=(3, 300))
    X = np.column_stack([a, a + noise / 20, b])
    selector = ETICSelector(3, strategy="nonredundant").fit(X, 2 * a + b)
    display = FeatureScoresDisplay.from_estimator(selector)
    assert display.shown_[1] == 2
    assert "effect size" in display.ax_.get_xlabel()
    sizes = selector.results_["effect_size"]
    assert_allclose(display.bars_.datavalues, sizes[display.shown_])


@pytest.mark.parametrize(("size", "count"), [(79, 79), (400, 134)])
def test_a_large_matrix_keeps_labels(size, count):
    display = DependenceMatrixDisplay(np.eye(size)).plot()
    assert len(display.ax_.get_yticklabels()) == count


def test_plural_styles_and_dollar_signs(rng):
    X = pd.DataFrame({"cost in $^$": rng.choice(["$^ to $5", "$_ up $"], 40)})
    style = {"edgecolors": "black", "linewidths": 1}
    display = LocalDependenceDisplay.from_estimator(
        ETICTest(), X, rng.normal(size=40), scatter_kw=style
    )
    display.figure_.canvas.draw()
    assert display.scatter_.get_edgecolor().tolist() == [[0, 0, 0, 1]]


def test_weak_links_fill_the_colour_scale_and_the_layout_can_change():
    matrix = np.array([[1, 0.08, 0.03], [0.08, 1, 0], [0.03, 0, 1]])
    display = DependenceMatrixDisplay.from_matrix(matrix)
    assert display.image_.get_clim() == pytest.approx((0, 0.08))
    with pytest.warns(UserWarning, match="layout has changed"):
        display.figure_.tight_layout()
