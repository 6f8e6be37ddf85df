"""ETICSelector: its strategies, and tables as users hold them."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.datasets import load_wine
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from support import close

from sketic import ETICSelector

STRATEGIES = ["marginal", "nonredundant", "joint"]
FOLDS = KFold(3, shuffle=True, random_state=0)


@pytest.fixture(scope="module")
def mixed():
    rng = np.random.default_rng(0)
    y = rng.normal(size=300)

    def signal():
        return y + rng.normal(size=300) / 2

    days = pd.to_timedelta(np.round(100 * signal()), "D")
    columns = {
        "number": signal(),
        "text": np.where(signal() > 0, "high", None),
        "category": pd.Categorical(np.digitize(signal(), [-1, 1]), range(5)),
        "flag": pd.array(np.where(y > 1.5, None, signal() > 0), "boolean"),
        "count": pd.array(np.where(y < -2, None, np.round(3 * signal())), "Int64"),
        "date": (pd.Timestamp("2020-01-01") + days).where(y < 2),
        "zoned": pd.Timestamp("2020-01-01", tz="UTC") + days,
        "only_gaps": np.where(signal() > 0, np.nan, rng.normal(size=300)),
        "noise": rng.normal(size=300),
        "identifier": [f"row {row}" for row in np.argsort(np.argsort(y))],
        "empty": np.nan,
    }
    return pd.DataFrame(columns), y


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_mixed_frames_need_no_preprocessing(mixed, strategy):
    X, y = mixed
    selector = ETICSelector(9, strategy=strategy).fit(X, y)
    assert selector.pvalues_[:8].max() < 1e-10 < 0.01 < selector.pvalues_[8]
    assert selector.scores_[9:].tolist() == [0, 0]
    assert selector.pvalues_[9:].tolist() == [1, 1]
    assert list(selector.get_feature_names_out()) == list(X.columns[:9])
    assert repr(selector.transform(X).tolist()) == repr(X.to_numpy()[:, :9].tolist())
    selector.set_output(transform="pandas")
    pd.testing.assert_frame_equal(selector.transform(X), X.iloc[:, :9])
    assert selector.score(X, y) > 10


def test_other_containers_give_the_same_scores(mixed):
    X, y = mixed
    X = X.assign(category=X.category.astype(str))
    expected = ETICSelector(3).fit(X, y)
    rows = X.astype(object).where(X.notna(), None).to_numpy().tolist()
    frame = pl.DataFrame(rows, schema=list(X.columns), orient="row", nan_to_null=True)
    for data in (rows, X.to_numpy(), frame, frame.cast({"text": pl.Categorical})):
        selector = ETICSelector(3).fit(data, y)
        np.testing.assert_allclose(selector.scores_, expected.scores_, 1e-4)
        assert selector.transform(data).shape == (300, 3)
    kept = selector.set_output(transform="polars").transform(frame)
    assert kept.equals(frame.select(expected.get_feature_names_out().tolist()))


def test_a_gap_in_y_is_counted(mixed):
    X, y = mixed
    labels = pd.Series(np.where(np.arange(300) < 7, None, np.where(y > 0, "a", "b")))
    with pytest.raises(ValueError, match=r"y contains NaN.* 7 of its 300 rows"):
        ETICSelector().fit(X, labels)


def test_wide_categories_keep_their_frequent_levels():
    rng = np.random.default_rng(0)
    level = np.where(
        rng.random(3000) < 0.5, rng.integers(5, size=3000), np.arange(3000)
    )
    X = np.column_stack([level, rng.permutation(level)]).astype(str)
    pvalues = ETICSelector(1).fit(X, (level == 2) + rng.normal(size=3000)).pvalues_
    assert pvalues[0] < 1e-10 < 0.01 < pvalues[1]


@pytest.mark.parametrize(
    ("y", "kind"),
    [
        (np.arange(200) % 3, "classes"),
        (np.arange(200) % 3 * 1.0, "classes"),
        ((np.arange(200) % 40).astype(str), "classes"),
        (np.arange(200) % 90 * 1000, "continuous"),
        (np.arange(200) % 3 / 2, "continuous"),
        (np.column_stack([np.arange(200), np.arange(200) % 3]), "mixed"),
    ],
)
def test_target_type(y, kind):
    X = np.random.default_rng(0).normal(size=(200, 2))
    assert ETICSelector(1).fit(X, y).target_type_ == kind


def test_multilabel_sparse_target():
    X = np.random.default_rng(0).normal(size=(200, 6))
    selector = ETICSelector(2).fit(X, sparse.csr_array(X[:, [1, 4]] > 0.5))
    assert selector.get_support(indices=True).tolist() == [1, 4]


@pytest.mark.parametrize(
    ("k", "count"), [(0, 0), (3, 3), (0.5, 6), (0.01, 1), ("all", 13)]
)
def test_k(k, count):
    selector = ETICSelector(k).fit(*load_wine(return_X_y=True))
    assert selector.get_support().sum() == count
    assert sorted(selector.ranking_) == list(range(1, 14))


def test_nonredundant_skips_copies():
    rng = np.random.default_rng(0)
    strong, weak, noise = rng.normal(size=(3, 400))
    copies = strong[:, None] + rng.normal(size=(400, 5)) / 20
    X, y = np.column_stack([copies, weak, noise]), strong + 0.6 * weak
    assert ETICSelector(2).fit(X, y).ranking_[5] == 6
    selector = ETICSelector(3, strategy="nonredundant").fit(X, y)
    assert selector.ranking_[5] == 2
    assert selector.step_scores_[0] == close(selector.scores_.max())
    assert selector.step_scores_[2] < selector.step_scores_[1] / 5


def test_redundancy_is_measured_within_blocks():
    rng = np.random.default_rng(0)
    batch, signals = np.arange(300) % 10, rng.normal(size=(300, 2))
    copy = signals[:, 0] + 0.3 * rng.normal(size=300)
    X = np.column_stack([signals + 30 * batch[:, None], copy])
    selector = ETICSelector(2, strategy="nonredundant", keep=[0])
    assert selector.fit(X, signals.sum(axis=1), batch).ranking_.tolist() == [1, 2, 3]


def test_periods_and_times_are_numbers():
    stamps = pd.Series(pd.date_range("2000", periods=80, freq="D"))
    clock = pd.Series(pd.date_range("2000", periods=80, freq="min")).dt.time
    X = pd.DataFrame(
        {"date": stamps, "period": stamps.dt.to_period("D"), "time": clock}
    )
    scores = ETICSelector(1).fit(X, np.arange(80)).scores_
    assert scores == pytest.approx([scores[0]] * 3) and scores[0] > 10


def test_a_mask_survives_transform():
    y = np.random.default_rng(0).normal(size=100)
    X = np.ma.masked_where(np.column_stack([y > 9, y > 0]), np.ones((100, 2)))
    assert (ETICSelector(1).fit_transform(X, y).mask[:, 0] == (y > 0)).all()


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_kept_columns(strategy):
    X, y = load_wine(return_X_y=True, as_frame=True)
    selector = ETICSelector(3, strategy=strategy, keep=["ash", 4]).fit(X, y)
    assert selector.ranking_[[2, 4]].tolist() == [1, 2]
    assert selector.get_support().sum() == 3
    with pytest.raises(ValueError, match=r"keep must.*'colour'"):
        selector.set_params(keep=["colour"]).fit(X, y)
    with pytest.raises(ValueError, match="Raise k"):
        selector.set_params(keep=[0, 1, 2, 3]).fit(X, y)


def test_joint_finds_xor():
    X = np.random.default_rng(0).normal(size=(400, 50))
    y = (X[:, 7] > 0) ^ (X[:, 31] > 0)
    selector = ETICSelector(2, strategy="joint").fit(X, y)
    assert selector.get_support(indices=True).tolist() == [7, 31]


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_ties_go_to_the_earlier_column(strategy):
    x = np.random.default_rng(0).normal(size=80)
    X = np.column_stack([np.ones(80), x, x, x, np.zeros(80)])
    ranking = ETICSelector(1, strategy=strategy).fit(X, x**2).ranking_
    assert ranking.tolist() == [4, 1, 2, 3, 5]


def test_fdr_keeps_forced_columns_and_may_keep_nothing():
    rng = np.random.default_rng(1)
    X, y = pd.DataFrame(rng.normal(size=(100, 20))), rng.normal(size=100)
    selector = ETICSelector(fdr=0.01).fit(X, y)
    with pytest.warns(UserWarning, match="No features"):
        assert selector.transform(X).shape == (100, 0)
    assert selector.score(X, y) == 0
    selector.set_params(keep=[5]).fit(X, y + 2 * X[3])
    assert selector.get_support(indices=True).tolist() == [3, 5]


def test_searches():
    X, y = load_wine(return_X_y=True)
    pipeline = make_pipeline(ETICSelector(4), StandardScaler(), SVC())
    grid = {"eticselector__bandwidth_x": [0.25, 4]}
    assert GridSearchCV(pipeline, grid, cv=FOLDS).fit(X, y).best_score_ > 0.9
    noise = np.random.default_rng(0).normal(size=(len(y), 100))
    alone = GridSearchCV(ETICSelector(), {"k": [5, 100]}, cv=FOLDS, error_score="raise")
    assert alone.fit(np.hstack([X, noise]), y).best_params_ == {"k": 5}
