"""The method of residuals against dense, plain references, and its p-values pooled."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.spatial.distance import cdist
from scipy.special import expit
from support import assert_level, assert_uniform

from sketic import ConditionalTest, ETICSelector, independence_test
from sketic._input.columns import Columns
from sketic._input.survey import Survey
from sketic._residuals.adjusted import adjust
from sketic._residuals.basis import Basis
from sketic._residuals.coordinates import Coordinates
from sketic._residuals.fixed_effects import FixedEffects
from sketic._residuals.neighbours import Neighbours
from sketic._residuals.residual_pairs import WEIGHTS
from sketic._residuals.smoother import Smoother, Term, inverse_cholesky

N = 240


def codes_of(count, rng):
    return rng.permutation(np.arange(N) % count)


def hat_matrix(features, penalties, categories, weights):
    """Of weighted ridge regression, with an unpenalised column for every level."""
    levels = [np.ones((N, 1)), *(np.eye(c.max() + 1)[c] for c in categories)]
    design = np.hstack([*levels, features])
    penalties = np.pad(penalties, (design.shape[1] - len(penalties), 0))
    gram = design.T * weights @ design + np.diag(penalties)
    return design @ np.linalg.pinv(gram, 1e-12) @ design.T * weights


@pytest.mark.parametrize("counts", [(), (30,), (40, 25), (40, 12, 7)], ids=str)
@pytest.mark.parametrize("is_weighted", [False, True])
def test_the_smoother_is_ridge_regression(counts, is_weighted, rng):
    weights = rng.lognormal(size=N) if is_weighted else np.ones(N)
    weights /= weights.mean()
    categories = [codes_of(count, rng) for count in counts]
    features, values = rng.normal(size=(N, 9)), rng.normal(size=(N, 2))
    terms = [Term(features.T[:4], 0.01), Term(features.T[4:], 2.0)]
    hat = hat_matrix(features, np.repeat([100, 0.5], [4, 5]), categories, weights)

    def smoother(clusters=None):
        survey = Survey(N, weights if is_weighted else None, clusters)
        return Smoother(FixedEffects(categories, survey)).with_terms(terms)

    assert_allclose(smoother().residuals(values), values - hat @ values, atol=1e-4)
    assert_allclose(smoother().leverage(), hat.diagonal().clip(max=0.99), atol=1e-4)
    clusters = codes_of(60, rng)
    members = np.eye(60)[clusters]
    taken = (members.T * weights @ hat @ members).diagonal() / (weights @ members)
    assert_allclose(smoother(clusters).leverage(), taken.clip(max=0.5), atol=1e-4)


def test_tuning_finds_the_most_likely_variance(rng):
    features = rng.normal(size=(N, 30))
    y = features @ rng.normal(0, 0.2, 30) + rng.normal(size=N)
    smoother = Smoother(FixedEffects([], Survey(N))).with_terms([Term(features.T, 1.0)])
    features, y = features - features.mean(axis=0), y - y.mean()

    def deviance(variance):
        covariance = np.eye(N) + variance * features @ features.T
        size = y @ np.linalg.solve(covariance, y)
        return (N - 1) * np.log(size) + np.linalg.slogdet(covariance)[1]

    best = min(np.geomspace(0.005, 0.2, 150), key=deviance)
    assert smoother.tuned([y[:, None]], 10).variances == pytest.approx([best], rel=0.03)


def test_an_indefinite_gram_matrix_is_penalised_more():
    root = inverse_cholesky(np.array([[1, 1.0005], [1.0005, 1]]), np.full(2, 1e-6))
    assert_allclose(np.linalg.inv(root.T @ root), [[1.001, 1.0005], [1.0005, 1.001]])


class TestNeighbours:
    def test_are_the_two_nearest_rows(self, rng):
        points = np.sort(rng.normal(size=N))[:, None]
        matrix = Neighbours(points, Survey(N)).means(np.eye(N))
        assert_allclose(matrix, matrix.T)
        assert matrix.sum() == pytest.approx(N)
        # The search may take a row that is up to twice as far.
        distances = cdist(points, points)
        reach = 2 * np.sort(distances)[:, 2] + 1e-4
        assert (distances <= np.maximum.outer(reach, reach))[matrix > 0].all()

    @pytest.mark.parametrize("n_points", [3, 40, N])
    @pytest.mark.parametrize("n_clusters", [20, N])
    def test_leave_out_a_rows_own_cluster(self, n_points, n_clusters, rng):
        points = rng.normal(size=(N, 2))[np.arange(N) * n_points // N]
        clusters = np.arange(N) * n_clusters // N
        neighbours = Neighbours(points, Survey(N, None, clusters))
        matrix = neighbours.means(np.eye(N))
        assert_allclose(matrix[np.equal.outer(clusters, clusters)], 0, atol=1e-12)
        assert 0.7 < matrix.sum() / N < 1.05


def plain_pvalue(x, y, leverage, placebo, rng):
    """Of two (features, n) views, by the formulas in the manual; the tail is drawn."""
    n = len(leverage)
    products = (x[:, None] * y).reshape(-1, n).astype(float)
    sums, covariance = products.sum(axis=1), products / (1 - leverage) @ products.T
    squares = np.outer(np.sum(x**2, axis=1), np.sum(y**2, axis=1)).ravel()
    kurtoses = (n * np.sum(v**4, axis=1) / np.sum(v**2, axis=1) ** 2 for v in (x, y))
    kurtosis = np.maximum.outer(*kurtoses).ravel().clip(1, 6)
    of_rows = covariance.diagonal() / (1 + sums**2 / squares * (kurtosis - 1))
    of_sides = squares / n / (1 - leverage.mean())
    excess = np.maximum(of_rows / of_sides - 1, 0)
    variances = of_sides * (1 + excess**3 / (excess**2 + 16 / n))
    scales = np.sqrt(np.minimum(variances / covariance.diagonal(), 1))
    covariance *= np.outer(scales, scales)
    np.fill_diagonal(covariance, variances)
    covariance *= 1 + placebo.allowances[0, 0] ** 2
    nearby, way = (
        placebo.neighbours.means(y.T),
        sums / np.sqrt(sums @ covariance @ sums),
    )
    error = max(np.sqrt(way**2 @ (x**2 @ nearby**2).ravel()), 0.65)
    near = way @ (x @ nearby).ravel() - (1.5 + placebo.extra_margin) * error
    weights = np.linalg.eigvalsh(covariance) * (1 + (2 * max(near, 0)) ** 2)
    draws = rng.chisquare(1, (100_000, len(weights))) @ weights
    return np.mean(draws >= sums @ sums)


@pytest.mark.parametrize("slope", [0, 0.1])
def test_the_p_value_is_that_of_a_plain_computation(slope, rng):
    compared = 0
    while compared < 2:
        Z, (u, e) = rng.normal(size=(N, 2)), rng.normal(size=(2, N))
        shared = np.sin(2 * Z[:, 0]) + Z[:, 0] * Z[:, 1]
        x, y = shared + u, shared + e + slope * u
        if (pvalue := independence_test(x, y, given=Z).pvalue) < 0.01:
            continue  # too far out for the draws
        sides = [Coordinates(Columns.of_numbers(v[:, None]), Survey(N)) for v in (x, y)]
        adjusted = adjust(Basis(Columns.of_numbers(Z), Survey(N)), sides)
        first, second = (
            {name: view[0] for name, view in side.batches[0].views.items()}
            for side in adjusted.sides
        )
        second["turning"] = second["trend"] * adjusted.modifiers
        rest = adjusted.leverage, adjusted.placebo, rng
        weights = {pair: WEIGHTS[pair] for pair in WEIGHTS if pair[1] in second}
        pvalues = [plain_pvalue(first[a], second[b], *rest) for a, b in weights]
        cauchy = stats.cauchy.isf(np.clip(pvalues, 0, 0.99)) @ list(weights.values())
        assert pvalue == pytest.approx(stats.cauchy.sf(cauchy), rel=0.15)
        compared += 1


def partial_t(x, y, Z):
    design = np.column_stack([np.ones(len(Z)), Z])
    left = [v - design @ np.linalg.lstsq(design, v)[0] for v in (x, y)]
    correlation = np.corrcoef(*left)[0, 1]
    return correlation * np.sqrt((len(Z) - Z.shape[1] - 2) / (1 - correlation**2))


@pytest.mark.parametrize(("n", "width"), [(100, 1), (200, 50)])
def test_a_linear_effect_is_nearly_as_clear_as_to_the_t_test(n, width, rng):
    ours, theirs = [], []
    for _ in range(30):
        Z, (u, e) = rng.normal(size=(n, width)), rng.normal(size=(2, n))
        x, y = (Z @ rng.normal(size=(width, 2)) / 3).T + np.array([u, e + 0.42 * u])
        ours.append(stats.norm.isf(independence_test(x, y, given=Z).pvalue / 2))
        tail = stats.t.sf(partial_t(x, y, Z), n - width - 2)
        theirs.append(stats.norm.isf(tail))
    assert 0.8 < np.median(np.divide(ours, theirs)) < 1


OUTCOMES = [
    lambda index, rng: rng.normal(index),
    lambda index, rng: rng.lognormal(index / 2),
    lambda index, rng: rng.poisson(np.exp(index / 2)),
    lambda index, rng: rng.random(len(index)) < expit(index),
    lambda index, rng: np.digitize(rng.normal(index), [-1.5, -0.5, 0.5, 1.5]),
]


def smooth_index(Z, rng):
    return np.cos(Z @ rng.normal(size=(Z.shape[1], 4)) + rng.random(4) * 6).sum(axis=1)


@pytest.mark.filterwarnings("ignore:The regression on given left a pattern")
class TestPooledPValues:
    def test_of_the_test_are_uniform(self, rng):
        pvalues = []
        for _ in range(1000):
            Z = rng.normal(size=(rng.integers(150, 400), rng.integers(1, 3)))
            index = smooth_index(Z, rng)
            x, y = (outcome(index, rng) for outcome in rng.choice(OUTCOMES, 2))
            pvalues.append(independence_test(x, y, given=Z).pvalue)
        assert_uniform(pvalues)

    @pytest.mark.parametrize("design", ["plain", "weights", "clusters"])
    def test_of_the_selector_are_uniform(self, design, rng):
        pvalues, groups = [], np.arange(600) // 3
        for outcome in OUTCOMES * 3:
            index = smooth_index(Z := rng.normal(size=(600, 2)), rng)
            shifts = rng.normal(size=(101, 200))[:, groups] * (design == "clusters")
            y, *columns = (outcome(index + shift, rng) for shift in shifts)
            metadata = {
                "plain": {},
                "weights": {"sample_weight": rng.uniform(1, 4, 600)},
                "clusters": {"groups": groups},
            }[design]
            selector = ETICSelector(target="continuous")
            selector.fit(np.transpose(columns), y * 1.0, given=Z, **metadata)
            pvalues += list(selector.pvalues_)
        assert_uniform(pvalues)

    def test_the_checks_fail_what_is_not_valid(self, rng):
        assert_uniform(uniform := rng.random(1000))
        for wrong in (uniform / 2, np.sqrt(uniform)):
            with pytest.raises(AssertionError):
                assert_uniform(wrong)
        with pytest.raises(AssertionError):
            assert_level(uniform[:300] ** (np.log(0.05) / np.log(0.15)))


def shared(surface, n, width, noise):
    def study(rng):
        Z = rng.normal(size=(n, width))
        return *(surface(Z) + noise * rng.normal(size=(2, n))), {"given": Z}

    return study


def poisson_sites(rng):
    site, age = rng.integers(50, size=1000), rng.normal(size=1000)
    means = np.exp(rng.normal(size=50)[site] + age / 2)
    return *rng.poisson(means, (2, 1000)), {"given": age, "blocks": site}


def weighted_blocks(rng):
    block = np.arange(1000) // 10
    x, y = rng.normal(size=100)[block] + rng.normal(size=(2, 1000))
    return x, y, {"blocks": block, "sample_weight": rng.lognormal(size=1000)}


def sites(n, counts, as_given):
    def study(rng):
        codes = {f"site {count}": rng.integers(count, size=n) for count in counts}
        effects = sum(rng.normal(size=n)[each] for each in codes.values())
        return *rng.normal(effects, size=(2, n)), {
            "given": as_given(pd.DataFrame(codes))
        }

    return study


def codes_across_clusters(rng):
    groups, site = np.arange(800) // 20, rng.integers(100, size=800)
    x, y = rng.normal(size=(2, 40))[:, groups] + rng.normal(size=(2, 800))
    shift = rng.normal(size=100)[site]
    return x + shift, y + shift, {"given": site, "groups": groups}


def one_large_cluster(rng):
    groups = np.maximum(np.arange(600) - 499, 0)
    x, y = rng.normal(size=(2, 101))[:, groups] + rng.normal(size=(2, 600))
    return x, y, {"groups": groups}


def skewed_sum(rng):
    Z = rng.lognormal(sigma=1.5, size=(1500, 3))
    return *(Z.sum(axis=1) + rng.normal(size=(2, 1500))), {"given": Z}


HARD = {
    "Poisson counts in sites": poisson_sites,
    "weights in small blocks": weighted_blocks,
    "sum of skewed columns": skewed_sum,
    "nearly determined": shared(lambda Z: np.sin(3 * Z[:, 0]), 400, 1, 0.001),
    "steep with little noise": shared(lambda Z: np.exp(Z[:, 0]), 400, 1, 0.01),
    "maximum of five": shared(lambda Z: 2 * Z.max(axis=1), 400, 5, 0.5),
    "bend in a sum of ten": shared(lambda Z: np.abs(Z.sum(axis=1)) * 0.7, 100, 10, 1),
    "sign of a product": shared(lambda Z: np.sign(Z.prod(axis=1)), 400, 2, 0.5),
    "curved edge": shared(lambda Z: 2 * (Z[:, 1] > np.sin(2 * Z[:, 0])), 400, 2, 0.5),
    "sites as whole numbers": sites(500, [150], pd.DataFrame),
    "many sites as whole numbers": sites(1200, [400], pd.DataFrame),
    "two wide categories": sites(1500, [300, 350], lambda codes: codes.astype(str)),
    "codes across clusters": codes_across_clusters,
    "one large cluster": one_large_cluster,
}


@pytest.mark.filterwarnings("ignore:The regression on given left a pattern")
@pytest.mark.parametrize("study", HARD.values(), ids=HARD)
def test_level_on_hard_studies(study, rng):
    """Each was once rejected most of the time."""
    samples = (study(rng) for _ in range(30))
    assert_level([independence_test(x, y, **rest).pvalue for x, y, rest in samples])


def test_a_pattern_that_hides_any_effect_is_reported(rng):
    x, y, rest = shared(lambda Z: np.sin(3 * Z[:, 0]), 1000, 1, 0.001)(rng)
    message = "left a pattern in both .*X.* and y.*Add the pattern to given"
    with pytest.warns(UserWarning, match=message):
        ConditionalTest().fit(x[:, None], y, **rest)
    with pytest.warns(UserWarning, match=message):
        ETICSelector(1).fit(np.c_[x, rng.normal(size=1000)], y, **rest)
    cured = np.c_[rest["given"], np.sin(3 * rest["given"])]
    assert independence_test(x, y, given=cured).pvalue > 1e-4
    assert independence_test(x, y + x - cured[:, 1], given=cured).pvalue < 1e-10


def test_a_cluster_trial_is_found(rng):
    groups = np.arange(2000) // 20
    for _ in range(10):
        treated, size = rng.random(100) < 0.5, rng.normal(size=100)
        y = (2 * treated + size + rng.normal(size=100))[groups] + rng.normal(size=2000)
        result = independence_test(
            treated[groups], y, given=size[groups], groups=groups
        )
        assert result.pvalue < 1e-4


def test_heavy_rows_with_large_values_hide_no_effect(rng):
    """Rows with a large x y are sampled ten times less often."""
    found = 0
    for z, x, e in rng.normal(size=(40, 3, 2000)):
        y = e + 0.4 * x
        weights = 1 + 4.5 * (x * y).clip(0, 2)
        rows = np.flatnonzero(rng.random(2000) * weights < 1)[:400]
        x, y, z, weights = (each[rows] for each in (x + z**2, y + z**2, z, weights))
        found += independence_test(x, y, given=z, sample_weight=weights).pvalue < 0.05
    assert found >= 27


def test_a_category_of_many_levels_is_found(rng):
    for _ in range(5):
        level, z = rng.integers(200, size=2000), rng.normal(size=2000)
        y = rng.normal(size=200)[level] + z + rng.normal(size=2000)
        assert independence_test(level.astype(str), y, given=z).pvalue < 1e-20


def test_a_few_like_rows_do_not_hide_a_plain_effect(rng):
    """As in a small table of cars, in which the heaviest are one maker's."""
    z, u, e = np.sort(rng.normal(size=32)), *rng.normal(size=(2, 32))
    u[26:29] = 3
    assert independence_test(z + u, z - u + e / 2, given=z).pvalue < 0.01


def test_numbers_are_no_codes_where_the_levels_would_be_too_many(rng):
    site, income = rng.integers(13_000, size=(2, 50_000))
    given = Columns(np.c_[site, income] * 1.0, np.array([True, False]), "given")
    assert not Basis(given, Survey(50_000)).codes
    assert list(Basis(given.take([1]), Survey(50_000)).codes) == [0]
