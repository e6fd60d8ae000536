"""Each selector under comparison, as a function from (X, y) to the names that it confirms.

The peers need `pip install Boruta bankai-boruta==0.1.0a12`.
"""

import contextlib
import io
from functools import partial

import numpy as np

from quantsel import BorutaShap, boruta_shap_algorithm


def ours(X, y, groups=None, **options):
    return BorutaShap(random_state=0, **options).fit(X, y, groups=groups).confirmed_


def own_forest(X, y):
    from sklearn.ensemble import RandomForestClassifier

    return ours(X, y, estimator=RandomForestClassifier(20, max_depth=4, max_samples=0.5))


def article(X, y, trees=100):
    """The green zone of QuantInsti's recipe, as published but on the CPU."""
    import shap
    from xgboost import XGBRFClassifier

    train, test = np.split(X.to_numpy(), [int(0.8 * len(X))])
    hits = np.zeros(X.shape[1], int)
    for trial in range(20):
        rng = np.random.default_rng(trial)
        forest = XGBRFClassifier(n_estimators=trees, subsample=1, colsample_bynode=1)
        forest.fit(np.c_[train, rng.permuted(train, axis=0)], y.to_numpy()[: len(train)])
        values = shap.TreeExplainer(forest).shap_values(np.c_[test, rng.permuted(test, axis=0)])
        real, shadows = np.split(np.abs(values).mean(axis=0), 2)
        hits += real > shadows.max()
    return list(X.columns[hits >= 14])


def borutapy(X, y):
    from boruta import BorutaPy
    from sklearn.ensemble import RandomForestClassifier

    forest = RandomForestClassifier(n_jobs=-1, max_depth=5, class_weight="balanced")
    selector = BorutaPy(forest, n_estimators="auto", random_state=0)
    return list(X.columns[selector.fit(X.to_numpy(), y.to_numpy()).support_])


def bankai(X, y):
    """Bankai Boruta, written in Rust, on its fastest forest."""
    from bankai_boruta import BankaiBoruta
    from bankai_random_forest import BankaiRandomForestClassifier

    forest = BankaiRandomForestClassifier(
        extra_trees=True,
        extra_trees_backend="binned",
        importance_type="gain",
        max_bins=63,
        max_depth=6,
        n_jobs=-1,
    )
    selector = BankaiBoruta(forest, random_state=0)
    return list(X.columns[selector.fit(X.astype("float32"), y).support_])


CONTENDERS = {
    "quantsel": ours,
    "quantsel-xgboost": partial(ours, engine="xgboost"),
    "quantsel-sklearn": own_forest,
    "zones": partial(ours, method="zones"),
    "classic": partial(ours, method="classic"),
    "drop-in": boruta_shap_algorithm,
    "article": article,
    # Its hundred trees are identical, so one gives the same decisions.
    "article-one-tree": partial(article, trees=1),
    "bankai": bankai,
    "borutapy": borutapy,
}


def confirmed(name, task):
    extra = task.options | ({} if task.groups is None else {"groups": task.groups})
    with contextlib.redirect_stdout(io.StringIO()):
        return set(CONTENDERS[name](task.X, task.y, **extra))
