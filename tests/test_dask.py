"""Runs on a real local cluster of worker processes."""

import os
import time
from functools import partial

import numpy as np
import pytest
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import cross_val_score
from support import assert_close, run_tasks

import sketic
from sketic import AdaptiveTest, ETICTest, HSICTest, power_curve
from sketic._utils.parallel import workers_sharing_memory
from sketic.datasets import make_linear

distributed = pytest.importorskip("distributed")

RNG = np.random.default_rng(0)
X = RNG.normal(size=(100, 3))
Y = 0.1 * X[:, :2] + RNG.normal(size=(100, 2))


@pytest.fixture(scope="module")
def client():
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
            silence_logs=50,
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


def n_finished(client):
    def count(dask_scheduler):
        prefixes = dask_scheduler.task_prefixes.items()
        return sum(p.state_counts["memory"] for name, p in prefixes if "batch" in name)

    return client.run_on_scheduler(count)


def on_cluster(client, function):
    client.wait_for_workers(2)
    before = n_finished(client)
    with parallel_config(backend="dask"):
        result = function()
    assert n_finished(client) >= before + 2
    return result


@pytest.mark.parametrize("test", [ETICTest, AdaptiveTest])
def test_tests_give_the_results_of_one_core(client, test):
    def fit():
        return test(n_permutations=2999, early_stopping=False, random_state=0).fit(X, Y)

    there, here = on_cluster(client, fit), fit()
    assert there.pvalue_ == here.pvalue_
    assert_close(there.null_distribution_, here.null_distribution_)


def test_power_curve_gives_the_result_of_one_core(client):
    tests = [ETICTest(n_permutations=99), HSICTest(n_permutations=99)]
    curve = partial(
        power_curve,
        tests,
        make_linear,
        "n_samples",
        [8, 12],
        n_trials=20,
        random_state=0,
    )
    assert_array_equal(on_cluster(client, curve)["power"], curve()["power"])


def test_screening_gives_the_result_of_one_core(client):
    table = np.random.default_rng(0).normal(size=(500, 3000))
    screen = partial(sketic.etic_classif, table, table[:, 0] + table[:, 1] > 0)
    assert_close(on_cluster(client, screen), screen())


def test_a_test_inside_cross_validation(client):
    test = ETICTest(n_permutations=999, random_state=0)
    scores = partial(cross_val_score, test, X, Y, cv=3, error_score="raise")
    assert_allclose(on_cluster(client, scores), scores())


def test_one_job_stays_here_and_memory_counts_by_worker(client):
    with parallel_config(backend="dask"):
        pids = run_tasks(lambda _: os.getpid(), range(4), n_jobs=1)
        assert workers_sharing_memory(None) == 1
    assert set(pids) == {os.getpid()}


def test_shared_data_is_sent_once(client, tmp_path):
    class Witness:
        """Leaves a mark whenever a process packs it for another."""

        def __reduce__(self):
            with (tmp_path / "marks").open("a") as marks:
                marks.write("x")
            return Witness, ()

    def task(position, nested):
        time.sleep(0.01)
        return os.getpid(), nested["data"][position]

    def n_packed(n_tasks):
        (tmp_path / "marks").write_text("")
        nested = {"data": np.arange(2_000_000), "witness": Witness()}
        results = on_cluster(
            client, lambda: run_tasks(task, range(n_tasks), nested, n_jobs=None)
        )
        pids, values = zip(*results, strict=True)
        assert values == tuple(range(n_tasks)) and os.getpid() not in pids
        return len((tmp_path / "marks").read_text())

    # Client to scheduler, to one worker, to the other; Dask may pack twice a hop.
    assert 1 <= n_packed(200) <= 6


@pytest.mark.parametrize("victims", [{9}, {0, 1}], ids=["midway", "every holder"])
def test_a_worker_that_dies_loses_nothing(client, tmp_path, victims):
    def task(position, data):
        mark = tmp_path / str(position)
        if position in victims and not mark.exists():
            mark.touch()
            os._exit(1)
        return data[position]

    data = np.arange(10_000)
    results = on_cluster(client, lambda: run_tasks(task, range(20), data, n_jobs=None))
    assert results == list(range(20))
    assert len(list(tmp_path.iterdir())) == len(victims)


def test_an_error_in_a_task_reaches_the_caller(client):
    with parallel_config(backend="dask"), pytest.raises(ZeroDivisionError):
        run_tasks(lambda task: 1 / task, range(-3, 20), n_jobs=None)
