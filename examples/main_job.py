"""Test, tune and screen with ETIC on scikit-learn's breast cancer data."""

from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from sketic import ETICSelector, ETICTest

data = load_breast_cancer()
X, diagnosis, names = data.data, data.target, list(data.feature_names)
radius = X[:, [names.index("mean radius")]]
symmetry = X[:, names.index("mean symmetry")]
folds = KFold(3, shuffle=True, random_state=0)

print("1. Does the symmetry of cell nuclei depend on their radius?")
print(ETICTest(n_jobs=-1, random_state=0).fit(radius, symmetry).summary())

print("\n2. At which bandwidths is that dependence clearest?")
grid = {"bandwidth_x": [0.25, 1, 4], "bandwidth_y": [0.25, 1, 4]}
search = GridSearchCV(ETICTest(n_permutations=0, random_state=0), grid, cv=folds)
search.fit(radius, symmetry)
print(f"  {search.best_params_}, held-out z-score {search.best_score_:.1f}")

print("\n3. Which measurements tell the diagnosis?")
model = make_pipeline(ETICSelector(k=20), StandardScaler(), SVC())
accuracy = cross_val_score(model, X, diagnosis, cv=folds).mean()
selector = model.fit(X, diagnosis)[0]
for column in selector.ranking_.argsort()[:5]:
    print(f"  {names[column]:22} p = {selector.pvalues_[column]:.0e}")
print(f"  An SVC on the best 20 of 30 has a cross-validated accuracy of {accuracy:.3f}")
