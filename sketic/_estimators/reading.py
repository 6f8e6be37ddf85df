"""Reading a study that may have a ``given``, whose guards then need the regression."""

from collections.abc import Mapping
from typing import Any

from .._input.study import Assumption, Study
from .._residuals.adjusted import adjust
from .._residuals.basis import Basis
from .._residuals.coordinates import Coordinates
from .._utils.arrays import Array


def read_study(variables: Mapping[str, Any], **arguments: Any) -> Study:
    """``Study.read``, which judges the rows by what the regression leaves of them."""
    return Study.read(
        variables, regression=_residuals, takes_censored=True, **arguments
    )


def read_for_screening(
    X: Any,
    y: Any,
    design: Mapping[str, Any],
    nan_policy: str,
    is_ranked: bool,
    assume: Assumption = "series if timed",
    trust_order: bool = False,
) -> Study:
    """The columns keep their missing values, since each is tested alone."""
    return read_study(
        {"X": X, "y": y},
        **design,
        assume=assume,
        nan_policy=nan_policy,
        allow_gaps=nan_policy != "raise",
        is_ranked=is_ranked,
        trust_order=trust_order,
    ).for_screening()


def _residuals(study: Study) -> list[Array]:
    sides = [Coordinates(table, study.survey) for table in study.tables]
    basis = Basis(study.given, study.survey, study.blocks)
    adjusted = adjust(basis, sides, has_placebo=False)
    return [side.errors for side in adjusted.sides]
