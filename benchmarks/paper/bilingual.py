"""The bilingual experiment: are English and French passages dependent?

    python benchmarks/paper/bilingual.py CORPUS

CORPUS is either of

- a UTF-8, tab-separated file without quoting, with one aligned passage a row and the
  columns ``doc_id``, ``english`` and ``french``. It needs sentence-transformers.
- an ``.npz`` of ready embeddings: ``english`` and ``french``, each of shape
  (documents, passages, dimensions).
"""

import csv
from collections import defaultdict
from functools import partial
from itertools import product
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from _common import TESTS, both_tests, parser, save

from sketic import power_curve
from sketic.plot import BandwidthDisplay

LANGUAGES = ("english", "french")
PAIRINGS = ("translation", "same document", "different documents")
BANDWIDTHS = (0.25, 0.5, 1, 2, 4)


def embed(path, model_name):
    """For each language, one array of embedded passages for each document."""
    documents = defaultdict(list)
    with path.open(encoding="utf-8", newline="") as file:
        rows = csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE)
        if missing := {"doc_id", *LANGUAGES}.difference(rows.fieldnames or ()):
            raise SystemExit(f"{path} lacks the columns {sorted(missing)}.")
        for row in rows:
            documents[row["doc_id"]].append(row)
    try:
        from sentence_transformers import SentenceTransformer
    except ImportError:
        raise SystemExit(
            "Embedding needs sentence-transformers. Install it, or pass an .npz."
        ) from None
    model = SentenceTransformer(model_name)
    return [
        [model.encode([row[language] for row in rows]) for rows in documents.values()]
        for language in LANGUAGES
    ]


def load(path, model_name):
    """The documents that have two passages or more, as (english, french) pairs."""
    if path.suffix == ".npz":
        with np.load(path) as arrays:
            sides = [arrays[language].astype(float) for language in LANGUAGES]
    else:
        sides = embed(path, model_name)
    return [pair for pair in zip(*sides, strict=True) if len(pair[0]) > 1]


def draw(documents, n, pairing, random_state):
    """One passage a side from each of n documents; no document serves two rows."""
    rng = np.random.default_rng(random_state)
    rows = []
    for own, other in rng.choice(len(documents), (n, 2), replace=False):
        english, french = documents[own]
        passage, another = rng.choice(len(english), 2, replace=False)
        partner = {
            "translation": french[passage],
            "same document": french[another],
            "different documents": rng.choice(documents[other][1]),
        }
        rows.append((english[passage], partner[pairing]))
    return np.stack(rows, axis=1)


def main():
    options = parser(__doc__, trials=100)
    options.add_argument("corpus", type=Path)
    options.add_argument("--model", default="sentence-transformers/LaBSE")
    options.add_argument("--documents", type=int, default=64, help="rows of a sample")
    args = options.parse_args()
    documents = load(args.corpus, args.model)
    if len(documents) < 2 * args.documents:
        options.error(
            f"--documents {args.documents} needs twice as many with two passages or "
            f"more; the corpus has {len(documents)}."
        )

    def power(bandwidths, n_trials):
        results = power_curve(
            both_tests(*bandwidths),
            partial(draw, documents, args.documents),
            "pairing",
            PAIRINGS,
            n_trials=n_trials,
            n_jobs=args.jobs,
            random_state=0,
        )
        return pd.DataFrame(results).set_index(["test", "pairing"])

    print(f"r = 1, {10 * args.trials} samples")
    print(power((1, 1), 10 * args.trials).round(3).to_string())
    grid = pd.DataFrame(
        {r: power(r, args.trials)["power"] for r in product(BANDWIDTHS, repeat=2)}
    )
    print(f"\nOver the grid, {args.trials} samples")
    print(grid.agg(["min", "mean", "max"], axis=1).round(3).to_string())
    figure, axes = plt.subplots(2, 3, figsize=(10, 5.6), layout="constrained")
    for ax, (test, pairing) in zip(axes.flat, product(TESTS, PAIRINGS), strict=True):
        table = grid.loc[test, pairing].to_numpy().reshape(len(BANDWIDTHS), -1).T
        display = BandwidthDisplay(BANDWIDTHS, BANDWIDTHS, table)
        display.plot(ax, colorbar=False, image_kw={"vmin": 0, "vmax": 1})
        if display.best_ is not None:  # it would only mark the luckiest cell
            display.best_.remove()
        ax.set(
            title=f"{test}: {pairing}",
            xlabel="$r_1$ (English)",
            ylabel="$r_2$ (French)",
        )
        ax.label_outer()
    figure.colorbar(display.image_, ax=axes, label="power")
    save(figure, args, "bilingual")


if __name__ == "__main__":
    main()
