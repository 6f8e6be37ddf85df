"""Four questions about the fuel economy of 392 cars (R. Quinlan, 1993)."""

from sklearn.model_selection import GridSearchCV, KFold
from sklearn.utils import shuffle

from sketic import ETICSelector, ETICTest, independence_test
from sketic.datasets import load_auto_mpg

cars = load_auto_mpg()
# Like cars are listed together, which sketic would take for a series or for clusters.
X, mpg = shuffle(cars.data, cars.target, random_state=0)
names = cars.feature_names
acceleration = X[:, [names.index("acceleration")]]

print("1. Does fuel economy depend on acceleration?")
print(independence_test(acceleration, mpg, n_jobs=-1, random_state=0).test.summary())
print("A small p-value says that it does, and 'less chance' how strongly, from 0 to 1.")

print("\n2. Does it still, among cars of the same weight, power and year?")
others = X[:, [names.index(name) for name in ("weight", "horsepower", "modelyear")]]
print(independence_test(acceleration, mpg, given=others).test.summary())
print("A large p-value says that those three may be all there is to it.")

print("\n3. At which bandwidths is the link clearest?")
grid = {"bandwidth_x": [0.25, 1, 4], "bandwidth_y": [0.25, 1, 4]}
folds = KFold(3, shuffle=True, random_state=0)
search = GridSearchCV(ETICTest(n_permutations=0, random_state=0), grid, cv=folds)
search.fit(acceleration, mpg)
print(f"  {search.best_params_}, held-out z-score {search.best_score_:.1f}")
print("A wide bandwidth, such as 4, suits a slow trend, and a narrow one local shapes.")

print("\n4. Which columns are enough to tell fuel economy?")
table = ETICSelector("auto", strategy="conditional").fit(X, mpg).results_
print(f"  {'column':14}{'effect size':>12}{'p-value':>10}  kept")
for row in table["rank"].argsort():
    size, pvalue, kept = (table[key][row] for key in ("effect_size", "pvalue", "kept"))
    print(f"  {names[row]:14}{size:12.2f}{pvalue:10.0e}  {'yes' if kept else 'no'}")
print("Each figure is of the column alone; it is kept if it adds to those above it.")
