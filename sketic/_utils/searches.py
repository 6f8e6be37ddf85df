"""Whether scikit-learn is fitting an estimator on a fold, only to score it."""

from types import FrameType

from sklearn.model_selection import cross_validate


def is_cross_validation(caller: FrameType | None) -> bool:
    """Whether ``caller`` is scikit-learn's loop over folds, or a pipeline inside it.

    Its API does not tell an estimator so, hence the look at the call stack. A search's
    final refit is not such a call, and nor is any that passes through other code.
    """
    while caller is not None:
        module = caller.f_globals.get("__name__", "")
        if module == cross_validate.__module__:
            return True
        if not module.startswith(("sklearn.", "sketic._estimators.")):
            return False
        caller = caller.f_back
    return False
