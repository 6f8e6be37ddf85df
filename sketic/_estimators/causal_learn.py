"""The test as causal-learn calls it. Imported only once it is registered."""

from typing import Any

import joblib
from causallearn.utils.cit import CIT_Base

from .._version import __version__
from .table_tests import TableTests


class CausalLearnTest(CIT_Base):
    def __init__(
        self, data: Any, cache_path: str | None = None, **options: Any
    ) -> None:
        super().__init__(data, cache_path)
        self._tests = TableTests.read(data, "data", options)
        self.check_cache_method_consistent("sketic", repr(sorted(options.items())))
        # causal-learn's own checks let a cache file of another test or table through.
        source = "sketic", __version__, options, data
        self._prefix = f"{joblib.hash(source)}:" if cache_path else ""

    def __call__(self, X: Any, Y: Any, condition_set: Any = None) -> float:
        *sets, key = self.get_formatted_XYZ_and_cachekey(X, Y, condition_set)
        if (key := self._prefix + key) not in self.pvalue_cache:
            self.pvalue_cache[key] = self._tests.result(*sets)[0]
        return self.pvalue_cache[key]
