"""The Gaussian-sign experiment: power in three dimensions as the sample grows."""

from _common import draw_power, parser

from sketic.datasets import make_gaussian_sign

if __name__ == "__main__":
    args = parser(__doc__, trials=100).parse_args()
    sizes = range(100, 501, 100)
    draw_power(args, "gaussian_sign", make_gaussian_sign, "n_samples", sizes, "rows n")
