"""The two ways to learn a target from an array: XGBoost, or any scikit-learn estimator."""

import inspect
import json
import pkgutil
import re
from collections.abc import Collection, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from quantsel.errors import ConfigError, DataError, unknown
from quantsel.folder_format import reading
from quantsel.plugins import blame

XGBOOST = "xgboost"
# Small and slow to believe: market labels are mostly noise.
BOOSTING = {
    "n_estimators": 60,
    "learning_rate": 0.07,
    "max_depth": 4,
    "min_child_weight": 50,
    "reg_lambda": 100,
    "subsample": 0.7,
    "colsample_bynode": 0.6,
    "max_bin": 32,
}
_ALIASES = {
    "eta": "learning_rate",
    "min_split_loss": "gamma",
    "lambda": "reg_lambda",
    "alpha": "reg_alpha",
    "num_boost_round": "n_estimators",
    "num_round": "n_estimators",
}
# Parameters of XGBoost that its scikit-learn class does not list.
_UNLISTED = "huber_slope quantile_alpha rate_drop skip_drop one_drop sample_type normalize_type"
_RESERVED = ("device", "n_jobs", "random_state")  # set here, so that a seed gives one result
MOST_TREES = 100_000
_TREE_COUNTS = ("n_estimators", "num_parallel_tree", "num_iterations", "iterations")
_LARGE_CELLS = 10_000_000
_TRUSTED_PACKAGES = ("sklearn", "numpy", "scipy", "xgboost", "lightgbm", "collections")


def check_learner(name: str, params: dict[str, Any]) -> None:
    """Refuse an unknown estimator or parameter, which XGBoost would only warn of."""
    params = _plain_names(params) if name == XGBOOST else params
    counts = [*_TREE_COUNTS, "max_iter"] if "Boosting" in name else _TREE_COUNTS
    trees = {key: params[key] for key in counts if isinstance(params.get(key), int | float)}
    if np.prod([*trees.values()], dtype=object) > MOST_TREES:
        raise ConfigError(f"{' times '.join(trees)} asks for more than {MOST_TREES:,} trees")
    if name == XGBOOST and params.keys() <= BOOSTING.keys():
        return
    if name == XGBOOST:
        if params.get("booster") == "gblinear":  # it cannot predict from a plain array
            raise ConfigError("in place of gblinear, use sklearn.linear_model.Ridge")
        native = build_estimator("xgboost.XGBRegressor", {}).get_xgb_params() | BOOSTING
        known = dict.fromkeys(key for key in [*native, *_UNLISTED.split()] if key not in _RESERVED)
    else:
        estimator = build_estimator(name, {})
        if inspect.getfullargspec(type(estimator)).varkw:  # LightGBM takes more than it lists
            return
        known = estimator.get_params()
    for key in params.keys() - known.keys():
        raise ConfigError(unknown(f"{name} parameter", key, known))


def _plain_names(params: dict[str, Any]) -> dict[str, Any]:
    """XGBoost's parameters under one name each. Given two, it would pick one in silence."""
    plain: dict[str, Any] = {}
    for key, value in params.items():
        if (name := _ALIASES.get(key, key)) in plain:
            twins = " and ".join(key for key in params if _ALIASES.get(key, key) == name)
            raise ConfigError(f"{twins} are the same XGBoost parameter; give only one")
        plain[name] = value
    return plain


def check_constraints(params: dict[str, Any], features: Collection[Any]) -> None:
    """Refuse constraints that do not name their features, or that name one that does not exist."""
    signs, groups = (
        params.get("monotone_constraints", {}),
        params.get("interaction_constraints", []),
    )
    # Positions would mean other features whenever the screen chose others.
    if not (isinstance(signs, Mapping) and all(sign in (-1, 0, 1) for sign in signs.values())):
        raise ConfigError("monotone_constraints takes names with 1 or -1, such as {rsi_14: -1}")
    if not (isinstance(groups, list) and all(isinstance(group, list) for group in groups)):
        raise ConfigError("interaction_constraints takes lists of names, such as [[rsi_14, gap]]")
    for name in [*signs, *(name for group in groups for name in group)]:
        if name not in list(features):
            raise ConfigError(f"model.params: {unknown('feature', str(name), features)}")


def _by_position(params: dict[str, Any], names: list[Any]) -> dict[str, Any]:
    """Constraints on the features at hand. Those on features that were dropped fall away."""
    params = dict(params)
    if (signs := params.pop("monotone_constraints", None)) is not None:
        params["monotone_constraints"] = tuple(int(signs.get(name, 0)) for name in names)
    if groups := params.pop("interaction_constraints", None):
        # With no group left, a group of one feature still forbids every interaction.
        present = [[names.index(name) for name in group if name in names] for group in groups]
        params["interaction_constraints"] = json.dumps([*filter(None, present)] or [[0]])
    return params


class Boosted:
    """Gradient-boosted trees. Squared error on a class label estimates its expected value."""

    FILE = "booster.json"

    def __init__(self, booster: Any) -> None:
        self.booster = booster

    @classmethod
    def fit(
        cls,
        X: np.ndarray,
        y: np.ndarray,
        weight: Any,
        params: dict[str, Any],
        seed: int,
        names: list[Any],
    ) -> "Boosted":
        import xgboost

        # One thread, because the order of a parallel sum can tip a split. Folds run side by side.
        settings = (
            BOOSTING | {"seed": seed, "nthread": 1} | _by_position(_plain_names(params), names)
        )
        rounds = settings.pop("n_estimators")
        if not isinstance(rounds, int) or rounds < 1:
            raise ConfigError(f"n_estimators must be a positive whole number, not {rounds!r}")
        try:
            # Both give the same trees. The plain one is faster, and the binned one smaller.
            binned = partial(xgboost.QuantileDMatrix, max_bin=settings["max_bin"])
            matrix: Any = binned if X.size > _LARGE_CELLS else xgboost.DMatrix
            data = matrix(X, y, weight=weight, nthread=1)
            return cls(xgboost.train(settings, data, rounds))
        except xgboost.core.XGBoostError as error:
            cause = re.sub(r"^\[.*?\] \S+: ", "", str(error).splitlines()[0])
            raise ConfigError(f"XGBoost refused the model's parameters: {cause}") from error

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.booster.inplace_predict(X).astype(float)

    def save(self, folder: Path) -> None:
        (folder / self.FILE).write_bytes(self.booster.save_raw("json"))

    @classmethod
    def load(cls, folder: Path, features: int) -> "Boosted":
        import xgboost

        with reading(folder / cls.FILE):
            contents = (folder / cls.FILE).read_bytes()
            # XGBoost trusts its input: an empty file or a stray node number ends the process.
            booster = json.loads(contents)["learner"]["gradient_booster"]
            for tree in booster.get("gbtree", booster)["model"]["trees"]:
                _check_tree(tree, features)
            loaded = cls(xgboost.Booster(model_file=bytearray(contents)))
            loaded.predict(np.zeros((1, features), np.float32))
        return loaded


def _check_tree(tree: dict[str, Any], features: int) -> None:
    left, right, parents, splits = (
        np.array(tree[key], int)
        for key in ("left_children", "right_children", "parents", "split_indices")
    )
    inner = np.flatnonzero(left != -1)
    children = np.r_[left[inner], right[inner]]
    if not (
        ((children > 0) & (children < len(left))).all()
        and (parents[children] == np.r_[inner, inner]).all()
        and np.isin(splits[inner], range(features)).all()
    ):
        raise ValueError("a tree points at a node or a feature that does not exist")


class Estimated:
    """A scikit-learn estimator behind median imputation and scaling, which many of them need."""

    FILE = "estimator.skops"

    def __init__(self, pipeline: Any) -> None:
        self.pipeline = pipeline

    @classmethod
    def fit(
        cls, name: str, X: np.ndarray, y: np.ndarray, weight: Any, params: dict[str, Any], seed: int
    ) -> "Estimated":
        from sklearn.base import is_classifier
        from sklearn.impute import SimpleImputer
        from sklearn.pipeline import Pipeline
        from sklearn.preprocessing import StandardScaler

        estimator = build_estimator(name, params)
        if estimator.get_params().get("random_state", 0) is None:
            estimator.set_params(random_state=seed)
        if (
            weight is not None
            and "sample_weight" not in inspect.signature(estimator.fit).parameters
        ):
            raise ConfigError(f"model {name!r} takes no sample weights")
        values = None
        if is_classifier(estimator):
            values, y = np.unique(y, return_inverse=True)
            if len(values) > 20:
                raise ConfigError(f"model {name!r} is a classifier, but the label is continuous")
        imputer = SimpleImputer(strategy="median", keep_empty_features=True)
        pipeline = Pipeline([("fill", imputer), ("scale", StandardScaler()), ("model", estimator)])
        with blame(f"model {name!r}"):
            pipeline.fit(X, y, **({} if weight is None else {"model__sample_weight": weight}))
        pipeline.class_values_ = values
        return cls(pipeline)

    def predict(self, X: np.ndarray) -> np.ndarray:
        values = self.pipeline.class_values_
        with blame(f"model {type(self.pipeline[-1]).__name__!r}"):
            if values is None:
                return np.ravel(self.pipeline.predict(X)).astype(float)
            if hasattr(self.pipeline, "predict_proba"):
                return self.pipeline.predict_proba(X) @ values
            return values[self.pipeline.predict(X)]

    def save(self, folder: Path) -> None:
        import skops.io

        with blame(f"saving model {type(self.pipeline[-1]).__name__!r}"):
            contents = skops.io.dumps(self.pipeline)
        (folder / self.FILE).write_bytes(contents)

    @classmethod
    def load(cls, folder: Path, name: str) -> "Estimated":
        import skops.io

        file = folder / cls.FILE
        with reading(file):
            types = skops.io.get_untrusted_types(file=file)
            for found in types:
                if found.partition(".")[0] not in (*_TRUSTED_PACKAGES, re.split("[.:]", name)[0]):
                    raise DataError(f"{file} holds a {found}, which is no part of {name}")
            return cls(skops.io.load(file, trusted=types))


def build_estimator(name: str, params: dict[str, Any]) -> Any:
    """An unfitted scikit-learn estimator, from the dotted name of its class."""
    try:
        found = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError):
        found = None
    if not (isinstance(found, type) and hasattr(found, "predict") and hasattr(found, "get_params")):
        from sklearn.utils import all_estimators

        known = all_estimators(["classifier", "regressor"])
        names = [f"{cls.__module__.split('._')[0]}.{short}" for short, cls in known]
        raise ConfigError(unknown("estimator", name, [XGBOOST, *names]))
    with blame(f"model {name!r}"):
        return found(**params)
