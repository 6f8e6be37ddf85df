"""What every display shares: the late import of matplotlib, axes and styles."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._utils.arrays import Array

Style = dict[str, Any] | None

_SHORT_NAMES = {
    "c": "color",
    "ec": "edgecolor",
    "edgecolors": "edgecolor",
    "fc": "facecolor",
    "facecolors": "facecolor",
    "linewidths": "linewidth",
    "ls": "linestyle",
    "lw": "linewidth",
    "ms": "markersize",
}
_MOST_CELLS_TO_ANNOTATE, _MOST_CELLS_FOR_SMALL_TYPE = 20, 12  # along one side


def pyplot() -> Any:
    try:
        import matplotlib.pyplot as plt
    except ImportError as error:
        raise ImportError(
            "sketic.plot needs matplotlib. Install it: pip install matplotlib."
        ) from error
    return plt


def styled(style: Style, **defaults: Any) -> dict[str, Any]:
    """The defaults under the user's style. Matplotlib refuses two names for one."""
    given = {_SHORT_NAMES.get(key, key): value for key, value in (style or {}).items()}
    if "norm" in given:
        defaults = {k: v for k, v in defaults.items() if k not in ("vmin", "vmax")}
    return defaults | given


class Display:
    def _axes(self, ax: Any, size: tuple[float, float] | None = None) -> Any:
        if ax is None:
            ax = pyplot().subplots(figsize=size, layout="constrained")[1]
        self.ax_, self.figure_ = ax, ax.figure
        return ax

    def _colorbar(self, image: Any, **options: Any) -> Any:
        """In an inset of the axes, so that the figure's layout can still be changed."""
        inset = self.ax_.inset_axes([1.03, 0.1, 0.04, 0.8])
        return self.figure_.colorbar(image, cax=inset, **options)


def annotate(image: Any, values: Array) -> None:
    """Write a small heat map's values in its cells, dark on light or the reverse."""
    if max(values.shape) > _MOST_CELLS_TO_ANNOTATE:
        return
    finite = np.isfinite(values)
    is_roomy = max(values.shape) <= _MOST_CELLS_FOR_SMALL_TYPE
    digits = 2 if np.abs(values[finite]).max(initial=0) < 2 else 1
    for row, column in np.argwhere(finite):
        value = values[row, column]
        is_light = np.dot(image.to_rgba(value)[:3], [0.3, 0.6, 0.1]) > 0.5
        image.axes.text(
            column,
            row,
            f"{value:.{digits}f}",
            ha="center",
            va="center",
            fontsize="small" if is_roomy else "xx-small",
            color="black" if is_light else "white",
        )


def require_fitted(estimator: Any, kind: type, description: str) -> None:
    if not isinstance(estimator, kind):
        raise TypeError(
            f"estimator must be a fitted {description}; got {type(estimator).__name__}."
        )
    check_is_fitted(estimator)


def checked_names(feature_names: Any, count: int) -> Array:
    if feature_names is None:
        return np.array([f"x{position}" for position in range(count)])
    if len(feature_names) != count:
        raise ValueError(
            f"feature_names must hold one name for each of the {count} features; got "
            f"{len(feature_names)}."
        )
    return np.array(list(map(as_text, feature_names)))


def as_text(name: Any) -> str:
    """Matplotlib would read text between dollar signs as mathematics."""
    return str(name).replace("$", r"\$")
