"""The two ways to learn a target from an array: XGBoost, or any scikit-learn estimator."""

import inspect
import pkgutil
import re
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from quantsel.errors import ConfigError, DataError, unknown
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
_RESERVED = ("device", "n_jobs", "random_state")  # set here, so that a seed gives one result
_LARGE_CELLS = 10_000_000
_TRUSTED_PACKAGES = ("sklearn", "numpy", "scipy", "xgboost", "lightgbm", "collections")


def check_learner(name: str, params: dict[str, Any]) -> None:
    """Refuse an unknown estimator or parameter, which XGBoost would only warn of."""
    if name == XGBOOST and params.keys() <= BOOSTING.keys():
        return
    if name == XGBOOST:
        if params.get("booster") == "gblinear":  # it cannot predict from a plain array
            raise ConfigError("in place of gblinear, use sklearn.linear_model.Ridge")
        native = _construct("xgboost.XGBRegressor", {}).get_xgb_params() | BOOSTING
        known = {key: value for key, value in native.items() if key not in _RESERVED}
    else:
        estimator = _construct(name, {})
        if inspect.getfullargspec(type(estimator)).varkw:  # LightGBM takes more than it lists
            return
        known = estimator.get_params()
    for key in params.keys() - known.keys():
        raise ConfigError(unknown(f"{name} parameter", key, known))


class Boosted:
    """Gradient-boosted trees. Squared error on a class label estimates its expected value."""

    FILE = "booster.json"

    def __init__(self, booster: Any) -> None:
        self.booster = booster

    @classmethod
    def fit(
        cls, X: np.ndarray, y: np.ndarray, weight: Any, params: dict[str, Any], seed: int
    ) -> "Boosted":
        import xgboost

        # One thread, because the order of a parallel sum can tip a split. Folds run side by side.
        settings = BOOSTING | {"seed": seed, "nthread": 1} | params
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
    def load(cls, folder: Path) -> "Boosted":
        import xgboost

        return cls(xgboost.Booster(model_file=bytearray((folder / cls.FILE).read_bytes())))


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

        estimator = _construct(name, params)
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

        types = skops.io.get_untrusted_types(file=folder / cls.FILE)
        for found in types:
            if found.partition(".")[0] not in (*_TRUSTED_PACKAGES, re.split("[.:]", name)[0]):
                raise DataError(f"{folder / cls.FILE} holds a {found}, which is no part of {name}")
        return cls(skops.io.load(folder / cls.FILE, trusted=types))


def _construct(name: str, params: dict[str, Any]) -> Any:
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
