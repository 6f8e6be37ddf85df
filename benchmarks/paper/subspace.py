"""The subspace experiment: power at n = 64 as two sources are rotated together."""

import numpy as np
from _common import draw_power, parser

from sketic.datasets import make_subspace


def model(degrees, random_state):
    return make_subspace(64, angle=np.radians(degrees), random_state=random_state)


if __name__ == "__main__":
    args = parser(__doc__, trials=200).parse_args()
    draw_power(args, "subspace", model, "degrees", range(0, 46, 9), "angle in degrees")
