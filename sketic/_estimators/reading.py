"""Reading a study that may have a ``given``, whose guards then need the regression."""

from collections.abc import Mapping
from typing import Any

from .._input.study import Study
from .._residuals.adjusted import adjust
from .._residuals.basis import Basis
from .._residuals.coordinates import Coordinates
from .._utils.arrays import Array


def read_study(variables: Mapping[str, Any], **arguments: Any) -> Study:
    """``Study.read``, which judges the rows by what the regression leaves of them."""
    return Study.read(variables, regression=_residuals, **arguments)


def _residuals(study: Study) -> list[Array]:
    sides = [Coordinates(table, study.survey) for table in study.tables]
    basis = Basis(study.given, study.survey, study.blocks)
    adjusted = adjust(basis, sides, has_placebo=False)
    return [side.errors for side in adjusted.sides]
