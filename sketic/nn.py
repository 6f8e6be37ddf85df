"""ETIC as a loss for torch. This module needs the ``torch`` extra."""

from typing import Any

from ._estimators.statistics import evaluate
from ._etic.criteria import Etic
from ._input.options import Options
from ._input.readers import read_columns
from ._utils.device import TORCH_EXTRA, is_tensor, less_medians
from ._utils.docs import documented

try:
    import torch
except ImportError as error:
    raise ImportError(
        f"sketic.nn needs torch and array-api-compat. {TORCH_EXTRA}"
    ) from error

__all__ = ["ETICLoss"]

_NOT_COLUMNS = ("categorical", "precomputed")


@documented
class ETICLoss(torch.nn.Module):
    """The dependence between two batches, as a penalty to add to a loss.

    Each numeric column is standardised within the batch, and the gradient passes
    through that and through the median scale. So a network cannot lower the loss by
    shrinking its output, or by inflating one column to hide the others.

    Parameters
    ----------
    {bandwidths}
    standardize : bool, default=True
        Whether to give each column a mean of 0 and a variance of 1. A side that holds
        categories or precomputed distances is left as it is.
    **options
        Any other option of :func:`sketic.etic` but ``verbose``, such as
        ``metric_y="categorical"`` for integer class labels.

    See Also
    --------
    sketic.etic : The statistic, which is differentiable on tensors too.

    Notes
    -----
    The gradient comes from the optimal plans, so memory does not depend on the number
    of iterations. A batch of n rows takes :math:`O(n^2)` memory, and :math:`O(n^3)`
    time unless one side is a fixed single column or classes. There is no second
    derivative.

    Examples
    --------
    >>> import torch
    >>> from sketic.nn import ETICLoss
    >>> x = torch.linspace(-1, 1, 100, requires_grad=True)
    >>> loss = ETICLoss()(x, x**2)
    >>> round(loss.item(), 2)
    0.2
    >>> loss.backward()
    >>> x.grad.shape
    torch.Size([100])
    """

    def __init__(
        self,
        bandwidth_x: float = 1.0,
        bandwidth_y: float = 1.0,
        *,
        standardize: bool = True,
        **options: Any,
    ) -> None:
        super().__init__()
        if not isinstance(standardize, bool):
            raise ValueError(f"standardize must be True or False; got {standardize!r}.")
        self.bandwidth_x, self.bandwidth_y = bandwidth_x, bandwidth_y
        self.standardize, self.options = standardize, options
        self._checked_options()

    def _checked_options(self) -> Options:
        options = {k: v for k, v in self.options.items() if k != "random_state"}
        return Options.of(
            bandwidth_x=self.bandwidth_x, bandwidth_y=self.bandwidth_y, **options
        )

    def forward(self, X: Any, Y: Any) -> torch.Tensor:
        """The loss of one batch.

        Parameters
        ----------
        X, Y : tensor or array-like of shape (n_samples,) or (n_samples, n_columns)
            Paired rows. At least one side is a tensor.

        Returns
        -------
        torch.Tensor
            A number of at least 0. It is 0, with a gradient of 0, if a side is
            constant or the batch has one row.
        """
        tensors = [side for side in (X, Y) if is_tensor(side)]
        if not tensors:
            raise TypeError(
                "ETICLoss needs X or Y to be a torch tensor. Use sketic.etic on arrays."
            )
        if tensors[0].shape[:1] == (1,) and len(X) == len(Y):  # an epoch's last batch
            return 0.0 * (tensors[0].sum() + tensors[-1].sum())
        options = self._checked_options()

        def prepare(*sides: Any) -> list[Any]:
            return [
                _standardised(data, name)
                if self.standardize and own.metric not in _NOT_COLUMNS
                else data
                for data, name, own in zip(sides, "XY", options.variables, strict=True)
            ]

        return evaluate(Etic, X, Y, options, self.options.get("random_state"), prepare)

    def extra_repr(self) -> str:
        """The options, as shown when the module is printed."""
        names = ("bandwidth_x", "bandwidth_y", "standardize")
        shown = {name: getattr(self, name) for name in names} | self.options
        return ", ".join(f"{name}={value!r}" for name, value in shown.items())


def _standardised(data: Any, name: str) -> Any:
    if not is_tensor(data):
        columns = read_columns(data, name)
        if columns.categorical.any():
            return data
        return _standardised(
            torch.tensor(columns.dense().copy(), device="cpu"), name
        ).numpy()
    if data.ndim not in (1, 2) or data.numel() < 2 or not data.isfinite().all():
        return data  # etic names the fault
    data = data.to(torch.promote_types(data.dtype, torch.float32))
    # Subtracting one of its own values makes a constant column exactly 0.
    data = less_medians(data)
    unit = data.detach().abs().amax(dim=0)
    varies = unit > 0
    data = data / unit.where(varies, 1)
    data = data - data.mean(dim=0)
    return varies * data / data.square().mean(dim=0).where(varies, 1).sqrt()
