"""The linear experiment: power at n = 50 as columns of noise are added to X."""

from functools import partial

from _common import draw_power, parser

from sketic.datasets import make_linear

if __name__ == "__main__":
    args = parser(__doc__, trials=200).parse_args()
    model = partial(make_linear, 50)
    draw_power(args, "linear", model, "n_features", range(1, 11), "dimension d")
