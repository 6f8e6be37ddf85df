"""
A network whose output ignores a protected attribute
====================================================

What does it cost to make a classifier's score independent of age? Age is not among
the inputs here, but each of them hints at it, and the outcome depends on it. Adding
:class:`~sketic.nn.ETICLoss` to the training loss removes the dependence, whatever its
shape.
"""

# %%
# The outcome depends on skill, and is more likely in middle age. That dependence has
# no trend, so a penalty on correlation would not see it.

import matplotlib.pyplot as plt
import numpy as np
import torch

from sketic import etic_test
from sketic.nn import ETICLoss

torch.manual_seed(0)


def make_people(n):
    age, skill, noise = 2 * torch.rand(n) - 1, torch.randn(n), torch.randn(3, n)
    prime = 1 - 3 * age**2
    inputs = [skill + 0.5 * prime, prime + 0.2 * noise[0], age + 0.2 * noise[1]]
    X = torch.stack(inputs, dim=1)
    outcome = skill + 0.7 * prime + 0.4 * noise[2] > 0
    return X, outcome.float(), 45 + 25 * age


X, outcome, age = make_people(4000)
X_test, outcome_test, age_test = make_people(500)

# %%
# The penalty is one more term in the loss. It starts after a warm-up, since an
# untrained network meets it most easily by ignoring its inputs.


def train(weight):
    network = torch.nn.Sequential(
        torch.nn.Linear(3, 32), torch.nn.Tanh(), torch.nn.Linear(32, 1)
    )
    fit, dependence = torch.nn.BCEWithLogitsLoss(), ETICLoss()
    optimizer = torch.optim.Adam(network.parameters(), lr=0.03)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 200)
    for step, rows in enumerate(torch.randint(len(X), (200, 128))):
        score = network(X[rows])[:, 0]
        loss = fit(score, outcome[rows])
        if weight and step >= 40:
            loss = loss + weight * dependence(score, age[rows])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
    return network(X_test)[:, 0].detach()


weights = [0, 3, 6, 20]
scores = [train(weight) for weight in weights]
accuracies = [((score > 0) == outcome_test).float().mean().item() for score in scores]
tests = [etic_test(score, age_test, random_state=0) for score in scores]
for weight, accuracy, test in zip(weights, accuracies, tests, strict=True):
    print(f"weight {weight:2}: accuracy {accuracy:.3f}, p-value {test.pvalue:.3f}")

# %%
# Everything shown is on held-out rows. The arch on the left is gone in the middle. On
# the right, dependence falls below the line at which a test would detect it, and
# accuracy falls with it: that is the part of the outcome that age explained.

figure, axes = plt.subplots(1, 3, figsize=(11, 3.4), layout="constrained")
for ax, position in zip(axes, (0, -1), strict=False):
    ax.scatter(age_test, scores[position], s=8, alpha=0.6)
    title = f"Weight {weights[position]}: p = {tests[position].pvalue:.3f}"
    ax.set(xlabel="Age", ylabel="Score", title=title)

ratios = np.array([test.statistic / test.critical_value for test in tests])
axes[2].semilogx(ratios, accuracies, "o-")
axes[2].axvline(1, color="gray", linestyle="--", label="detected at the 5% level")
for weight, *point in zip(weights, ratios, accuracies, strict=True):
    axes[2].annotate(str(weight), point, (4, -11), textcoords="offset points")
axes[2].set(xlabel="ETIC over its critical value", ylabel="Accuracy", title="By weight")
axes[2].margins(0.25)
axes[2].legend(loc="lower right")
plt.show()
