"""Entries that many docstrings share, written once.

A line such as ``{bandwidths, workers}`` in a ``documented`` docstring becomes the
entries. A class is documented together with its methods.
"""

import inspect
import re
import textwrap
from typing import Any

_GLOSSARY = """
[variables] X : array-like, DataFrame or sparse matrix of shape (n_samples, n_columns)
    One variable.
y : array-like of shape (n_samples,) or (n_samples, n_columns)
    The other variable.
[table] X : array-like, DataFrame or sparse matrix of shape (n_samples, n_features)
    Numbers, strings, categories, booleans or dates, any of which may be missing.
[rows] X : array-like of shape (n_samples, n_features)
    Numbers, without gaps.
[bandwidths] bandwidth_x, bandwidth_y : float, default=1.0
    Multipliers of each side's scale. Smaller values see finer structure.
[memory_limit] memory_limit : float, default=4.0
    In GiB, for all workers together; on a Dask cluster, for each worker process. Work
    that needs more raises ``MemoryError`` before allocating.
[screening] tol : float, default=1e-4
    The relative error at which the solver stops.
max_iter : int, default=1000
    The most iterations of each solving method.
random_state : int, RandomState, Generator or None, default=0
    Seeds the nulls that are sampled, and any subsample of rows.
[null] null : {"auto", "permutation"}, default="auto"
    ``"auto"`` takes a p-value that no permutation reaches from :ref:`the tail <tail>`,
    and on many rows may take a large-sample null. ``"permutation"`` always gives the
    plain permutation p-value, which is at least ``1 / (1 + n_permutations)``.
[permutations] n_permutations : int, default=999
    If there are no more orders than this, all are used.
early_stopping : bool or "auto", default="auto"
    Whether to stop permuting once the answer is certain: the p-value is sure to exceed
    ``alpha``, or no further permutation could reach the statistic. ``"auto"`` stops
    where the sizes say that all permutations take over about a second.
permute : {"within", "whole"}, default="within"
    With ``blocks``: shuffle rows inside each block (sites, batches, a discrete
    confounder), or exchange whole blocks of equal size (repeated measures).
alpha : float, default=0.05
    The level of ``critical_value_`` and of early stopping.
[random_state] random_state : int, RandomState, Generator or None, default=None
    Seeds every random draw.
[workers] n_jobs : int, default=None
    The number of joblib workers. It never changes a result.
{verbose}
[verbose] verbose : "auto" or int, default="auto"
    ``"auto"`` shows a progress bar in a terminal or a notebook, once a call has taken
    three seconds. 1 always shows one, and 0 never.
[corrected] corrected_effect_size_ : float or None
    The effect size with chance taken out: the one to report. It is near 0 under
    independence at any size. :meth:`confidence_interval` gives its interval.
[result] result_ : ETICResult
    The whole result as one record, with its finding and the number of rows used.
[nan_policy] nan_policy : {"raise", "omit", "value"}, default="raise"
    What to do with missing values: refuse them, use the rows that are complete, or take
    each as a value of its own. See :ref:`missing-values`.
[nan_policy_of_columns] nan_policy : {"value", "omit", "raise"}, default="value"
    By default a column's missing value is a value of its own, which may predict ``y``.
    ``"omit"`` tests each column on its complete rows, and lets ``y`` lack some too.
[blocks] blocks : array-like of shape (n_samples,), default=None
    The site or batch of each row. Only dependence within them counts.
[groups] groups : array-like of shape (n_samples,), default=None
    The subject or cluster of each row. Rows may be dependent inside a cluster, but not
    between clusters, of which there should be 30 or more.
[given] given : array-like or DataFrame of shape (n_samples, n_covariates), default=None
    The variables to allow for: numbers, categories or both.
[sample_weight] sample_weight : array-like of shape (n_samples,), default=None
    Survey weights: how much of the population each row stands for. Only their ratios
    count, so they are not frequencies.
[no_weights] **unsupported
    ``sample_weight`` raises an error: use :class:`ConditionalTest`.
[unsupported] **unsupported
    Any other of ``blocks``, ``given``, ``groups`` and ``sample_weight`` raises an error
    that says what to use.
[features_in] n_features_in_ : int
    The number of columns of ``X``.
feature_names_in_ : ndarray of str
    Their names, if ``X`` has any.
[returns_self]
Returns
-------
self
    The fitted estimator.
[returns_z_score]
Returns
-------
float
    The :ref:`z-score <score>`; 0 if the null has no spread.
[n_samples] n_samples : int, default=100
    The number of rows.
[padded] n_features : int, default=1
    The number of columns of ``X``. All but the first are standard normal noise.
[returns_sample]
Returns
-------
X : ndarray of shape (n_samples, n_features)
    One variable.
y : ndarray of shape (n_samples,)
    The other variable.
[return_X_y] return_X_y : bool, default=False
    Whether to return just ``(data, target)``.
[as_frame] as_frame : bool, default=False
    Whether to return pandas objects instead of arrays.
[returns_bunch]
Returns
-------
Bunch
    As scikit-learn's loaders give: ``data``, ``feature_names``, any ``target``, and
    ``DESCR``. With ``as_frame``, ``frame`` has all the columns.
[ax] ax : matplotlib Axes, default=None
    Where to draw. None makes a new figure.
[colorbar] colorbar : bool, default=True
    Whether to add a colour bar.
[figure] ax_, figure_ : matplotlib Axes and Figure
    Where it was drawn.
[plot_options] **plot_options
    Passed to :meth:`plot`.
[returns_display]
Returns
-------
display
    The drawn display.
"""
_PLACEHOLDER = re.compile(r"(?m)^( *)\{([\w, ]+)\}$")
_ENTRIES = dict(re.findall(r"^\[(\w+)\] ?(.*?)\n(?=\[|\Z)", _GLOSSARY, re.M | re.S))


def documented[Item](item: Item) -> Item:
    def expand(line: Any) -> str:
        entries = "\n".join(_ENTRIES[name] for name in line[2].split(", "))
        return textwrap.indent(_PLACEHOLDER.sub(expand, entries), line[1])

    methods = [getattr(m, "__func__", m) for m in vars(item).values()]
    for each in [item, *filter(inspect.isfunction, methods)]:
        each.__doc__ = _PLACEHOLDER.sub(expand, each.__doc__ or "")
    return item
