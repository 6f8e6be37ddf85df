"""What differs between samples: ``ksample_test`` and its ``by_column``."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from sketic import independence_test, ksample_test

N = 500


def sample(rng, n=N):
    age = rng.normal(40, 10, n)
    return pd.DataFrame(
        {
            "age": age,
            "income": np.exp(age / 20 + rng.normal(size=n) / 4),
            "visits": rng.poisson(4, n),
            "noise": rng.normal(size=n),
            "city": rng.choice(list("abcd"), n, p=[0.4, 0.3, 0.22, 0.08]),
        }
    )


def compare(*samples, **options):
    options = {"n_permutations": 99, "alpha": 0.005, "random_state": 0} | options
    return ksample_test(*samples, **options)


def changes(result):
    table = result.by_column
    return {n: c for n, c in zip(table["name"], table["change"], strict=True) if c}


def some(values, value, count=25):
    return values.mask(np.arange(len(values)) < count, value)


CHANGES = {
    "higher level in sample 2": ("noise", lambda v: v + 0.5),
    "higher level in sample 1": ("visits", lambda v: v - 1),
    "wider spread in sample 2": ("noise", lambda v: 1.6 * v),
    "another shape": ("noise", lambda v: np.round(v / 1.3) * 1.3 + v / 9),
    "more missing values in sample 2": ("noise", lambda v: some(v, np.nan)),
    "another shape: the value -999 is more common in sample 2": (
        "visits",
        lambda v: some(v, -999),
    ),
    "new category 'e' in sample 2": ("city", lambda v: some(v, "e")),
    "lost category 'd' in sample 2": ("city", lambda v: v.replace("d", "a")),
    "category 'c' is more common in sample 2": ("city", lambda v: some(v, "c", 150)),
    "more rare or new categories in sample 2": (
        "city",
        lambda v: some(v, "new " + v.index.to_series().astype(str)),
    ),
}


@pytest.mark.parametrize("words", CHANGES)
def test_says_what_changed(words, rng):
    (column, change), first, second = CHANGES[words], sample(rng), sample(rng)
    result = compare(first, second.assign(**{column: change(second[column])}))
    assert changes(result) == {column: words}
    assert (
        result.finding == f"{column}: {words}" and "1 of 5 differ" in result.summary()
    )
    assert result.pvalue < 0.005 and result.statistic > result.critical_value


def test_no_change_flags_nothing_and_its_p_values_are_valid(rng):
    results = [compare(sample(rng, 150), sample(rng, 100)) for _ in range(30)]
    pvalues = np.array([each.by_column["pvalue"] for each in results])
    assert (pvalues <= 0.1).mean() < 0.17 and pvalues.min() > 1e-4
    assert 0.3 < np.mean([each.pvalue for each in results]) < 0.8
    expected = ["name", "effect_size", "pvalue", "qvalue", "change"]
    assert list(pd.DataFrame(results[0].by_column)) == expected


def test_a_change_between_columns_is_named(rng):
    first, second = sample(rng), sample(rng)
    result = compare(first, second.assign(income=rng.permutation(second["income"])))
    assert result.pvalue < 1e-6 and not changes(result)
    assert "no single column differs, but the link between age and income" in str(
        result
    )


def test_columns_are_paired_by_name(rng):
    first, second = sample(rng), sample(rng)
    expected = compare(first.drop(columns="visits"), second.drop(columns="visits"))
    second = second.assign(extra=1.0, visits="many").iloc[:, ::-1]
    message = "'extra' is only in sample 2; column 'visits' changed type"
    with pytest.warns(UserWarning, match=message):
        result = compare(first, second)
    assert message in result.summary() and result.pvalue == expected.pvalue


def test_given_leaves_only_what_differs_beyond_it(rng):
    first, older = sample(rng), sample(rng, 3 * N)
    second = older[rng.random(3 * N) < (older["age"] - 20) / 60]
    assert set(changes(compare(first, second))) == {"age", "income"}
    result = compare(first, second, given=["age"])
    assert result.pvalue > 0.005 and "age" not in result.by_column["name"]
    shifted = second.assign(income=1.2 * second["income"])
    expected = {"income": "higher level in sample 2"}
    assert changes(compare(first, shifted, given="age")) == expected
    arrays = [each.iloc[:, :4].to_numpy() for each in (first, shifted)]
    assert changes(compare(*arrays, given=[0])) == {1: expected["income"]}


def test_min_effect_passes_over_small_differences(rng):
    first, second = rng.normal(size=(2, 20_000, 3))
    second += [0, 0.08, 0.5]
    assert set(changes(compare(first, second))) == {1, 2}
    result = compare(first, second, min_effect=0.01)
    assert set(changes(result)) == {2} and result.pvalue < 1e-6
    assert compare(first, second, min_effect=0.1).pvalue > 0.5


def test_groups_keep_repeated_rows_from_counting_as_evidence(rng):
    first, second = (
        pd.DataFrame({"id": np.arange(60) + start, "x": rng.normal(size=60)})
        .loc[np.arange(60).repeat(10)]
        .assign(x=lambda frame: frame["x"] + rng.normal(size=600) / 100)
        for start in (0, 60)
    )
    named = compare(first, second, groups="id")
    assert named.pvalue > 0.005 and named.by_column["name"].tolist() == ["x"]
    passed = compare(first[["x"]], second[["x"]], groups=[first["id"], second["id"]])
    assert passed.pvalue == pytest.approx(named.pvalue)
    assert (
        compare(first, second.assign(x=second["x"] + 1.5), groups="id").pvalue < 0.005
    )


def test_weights_undo_a_biased_sample(rng):
    first, pool = rng.normal(size=N), rng.normal(size=3 * N)
    chances = np.where(pool > 0, 0.6, 0.2)
    is_drawn = rng.random(3 * N) < chances
    first = pd.DataFrame({"x": first, "weight": 3.0})
    second = pd.DataFrame({"x": pool, "weight": 1 / chances})[is_drawn]
    assert changes(compare(first["x"], second["x"]))
    assert not changes(compare(first, second, sample_weight="weight"))


def test_omit_does_not_count_missing_values(rng):
    first, second = sample(rng), sample(rng)
    second = second.assign(visits=some(second["visits"], np.nan, 100))
    assert not changes(compare(first, second, nan_policy="omit"))


def test_three_samples_and_sparse_ones(rng):
    samples = [rng.poisson(0.2, (300, 4)) for _ in range(3)]
    samples[2][:, 1] = rng.poisson(0.8, 300)
    expected = {1: "higher level in sample 3"}
    assert changes(compare(*samples)) == expected
    assert changes(compare(*map(sparse.csr_array, samples))) == expected


def test_one_column_and_a_plain_null_keep_the_permutation_p_value(rng):
    first, second = rng.normal(size=(2, 60, 2))
    labels = np.repeat(["1", "2"], 60)
    for columns, null in (([0], "auto"), ([0, 1], "permutation")):
        parts, options = (first[:, columns], second[:, columns]), {"null": null}
        result = ksample_test(*parts, random_state=0, **options)
        draws = result.null_distribution
        assert result.pvalue == (1 + (draws >= result.statistic).sum()) / 1000
    assert independence_test(np.vstack(parts), labels).by_column is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"given": ["height"]}, "given must hold column names"),
        ({"groups": np.arange(2 * N)}, "groups must name columns, or be a list"),
        ({"sample_weight": [np.ones(3), np.ones(N)]}, "an array for each sample"),
        ({"given": ["age", "income", "visits", "noise", "city"]}, "No column is left"),
        ({"min_effect": -1}, "min_effect must be"),
        ({"nan_policy": "fill"}, "nan_policy"),
    ],
)
def test_errors(options, message, rng):
    with pytest.raises(ValueError, match=message):
        compare(sample(rng), sample(rng), **options)


def test_a_missing_covariate_is_not_a_value(rng):
    first, second = sample(rng), sample(rng)
    first["age"] = some(first["age"], np.nan)
    with pytest.raises(ValueError, match="column 'age' of given contains NaN"):
        compare(first, second, given=["age"])
    assert compare(first, second, given=["age"], nan_policy="omit").n_omitted == 25


def test_the_display(rng):
    pyplot = pytest.importorskip("matplotlib.pyplot")
    from sketic.plot import ColumnChangesDisplay

    first, second = sample(rng), sample(rng)
    result = compare(first, second.assign(noise=second["noise"] + 1))
    display = ColumnChangesDisplay.from_result(result, max_features=3)
    assert display.ax_.get_yticklabels()[0].get_text() == "noise"
    assert [text.get_text() for text in display.ax_.texts][:2] == [
        changes(result)["noise"],
        "",
    ]
    assert display.bars_[0].get_width() == result.by_column["effect_size"][3]
    pyplot.close(display.figure_)
    with pytest.raises(TypeError, match="from ksample_test"):
        ColumnChangesDisplay.from_result(
            independence_test(first["age"], first["noise"])
        )
