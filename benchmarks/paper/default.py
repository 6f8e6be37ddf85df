"""``AdaptiveTest()`` on the paper's four experiments."""

from functools import partial
from pathlib import Path

import numpy as np
from _common import N_PERMUTATIONS, parser
from bilingual import draw, load
from subspace import model as subspace

from sketic import AdaptiveTest, power_curve
from sketic.datasets import make_gaussian_sign, make_linear

if __name__ == "__main__":
    options = parser(__doc__, trials=100)
    options.add_argument("corpus", type=Path, help="the embeddings of bilingual.py")
    args = options.parse_args()
    text = partial(draw, load(args.corpus, None), 64)
    for name, *experiment in (
        ("linear", partial(make_linear, 50), "n_features", range(1, 11)),
        ("Gaussian sign", make_gaussian_sign, "n_samples", range(100, 501, 100)),
        ("subspace", subspace, "degrees", range(9, 46, 9)),
        ("bilingual", text, "pairing", ["translation", "same document"]),
    ):
        test = AdaptiveTest(n_permutations=N_PERMUTATIONS)
        power = power_curve(
            test, *experiment, n_trials=args.trials, n_jobs=args.jobs, random_state=0
        )["power"]
        print(f"{name:14} mean {np.mean(power):.3f}  {power.round(2)}", flush=True)
