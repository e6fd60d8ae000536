"""Fit a model, and turn its predictions into forecasts that mean the same for every label.

A volatility label gives annualised volatility. Every other label gives a score: the expected label
less its training mean, in standard deviations of the label. Zero is therefore the base rate, and a
market that usually rises does not make every forecast bullish.
"""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import Any, TypeVar
from zipfile import BadZipFile

import numpy as np
import pandas as pd

from quantsel.errors import DataError, QuantselError
from quantsel.labels import Kind, label_kind
from quantsel.options import Options
from quantsel.progress import step
from quantsel.splits import Split, purged_folds
from quantsel.trading.calendar import bars_per_year
from quantsel.trading.learners import XGBOOST, Boosted, Estimated, check_learner

MIN_ROWS = 20
_FILE = "model.json"
T = TypeVar("T")


class Model(Options):
    """The model that is fitted on the selected features."""

    estimator: str = XGBOOST
    """"xgboost", or the dotted name of a scikit-learn classifier or regressor, such as
    sklearn.linear_model.Ridge."""
    params: dict[str, Any] = {}  # noqa: RUF012 (pydantic copies it)
    """The estimator's parameters. For XGBoost they override a small, regularised default."""

    def model_post_init(self, context: Any) -> None:
        check_learner(self.estimator, self.params)

    def with_params(self, params: Mapping[str, Any]) -> "Model":
        """The same model with some parameters changed."""
        return self.replace(params={**self.params, **params})


DEFAULT_MODEL = Model()


@dataclass(frozen=True)
class Forecaster:
    """A fitted model. It predicts the standardised label, or for volatility its logarithm."""

    learner: Boosted | Estimated
    estimator: str
    features: list[Any]
    volatility: tuple[float, float] | None = None  # the intercept and slope that undo that

    def predict(self, X: pd.DataFrame) -> pd.Series:
        """Forecast each row. One whose features are all missing gets NaN."""
        if X.columns.tolist() != self.features:
            if missing := [name for name in self.features if name not in X]:
                raise DataError(
                    f"the model needs the feature {missing[0]!r}, which the table lacks"
                )
            X = X[self.features]
        values = _numbers(X)
        forecasts = self.learner.predict(values) if len(X) else np.empty(0)
        if self.volatility:
            forecasts = np.exp(self.volatility[0] + self.volatility[1] * forecasts)
        forecasts[np.isnan(values).all(axis=1)] = np.nan
        return pd.Series(forecasts, X.index, name="forecast")

    def save(self, folder: str | Path) -> None:
        """Write the model into an existing folder, with no pickles."""
        self.learner.save(Path(folder))
        about = {key: value for key, value in vars(self).items() if key != "learner"}
        (Path(folder) / _FILE).write_text(json.dumps(about, indent=2), encoding="utf-8")

    @classmethod
    def load(cls, folder: str | Path) -> "Forecaster":
        """Read what `save` wrote."""
        folder = Path(folder)
        try:
            about = json.loads((folder / _FILE).read_text(encoding="utf-8"))
            name = about["estimator"]
            return cls(
                Boosted.load(folder) if name == XGBOOST else Estimated.load(folder, name), **about
            )
        except QuantselError:
            raise
        except (OSError, ValueError, KeyError, TypeError, ImportError, BadZipFile) as error:
            cause = str(error).partition("\n")[0][:200]
            raise DataError(f"the model in {folder} cannot be read: {cause}") from error


def fit_model(
    X: pd.DataFrame,
    y: pd.Series,
    model: Model = DEFAULT_MODEL,
    *,
    kind: str | Kind = "direction",
    sample_weight: pd.Series | None = None,
    seed: int = 0,
    per_year: float | None = None,
) -> Forecaster:
    """Fit `model` to the rows of `X` that have a label of this `kind` and at least one feature.

    `per_year` is the number of bars that annualises volatility; by default the rows tell it.
    """
    if not X.index.equals(y.index):
        raise DataError("features and labels must have the same rows")
    values, target = _numbers(X), _numbers(y.to_frame("label"), float)[:, 0]
    usable = ~np.isnan(target) & ~np.isnan(values).all(axis=1)
    if usable.sum() < MIN_ROWS:
        raise DataError(
            f"too few rows to fit a model: {usable.sum()} have a label and features, "
            f"and it takes {MIN_ROWS}"
        )
    values, target, weight = values[usable], target[usable], None
    if sample_weight is not None:
        weight = pd.Series(sample_weight, X.index).to_numpy(float)[usable]
        if not (np.isfinite(weight).all() and weight.min() >= 0 and weight.any()):
            raise DataError("sample weights must be given for every row, and none be negative")
        weight = weight / weight.mean()

    kind = label_kind(kind)
    target = kind.transform(target)
    center, spread = np.average(target, weights=weight), target.std()
    constant = target.min() == target.max()
    target = np.zeros_like(target) if constant else (target - center) / spread

    # A classifier cannot fit one class, whereas trees simply forecast the base rate.
    name, params = (XGBOOST, {}) if constant else (model.estimator, model.params)
    learner = (
        Boosted.fit(values, target, weight, params, seed)
        if name == XGBOOST
        else Estimated.fit(name, values, target, weight, params, seed)
    )
    if kind.forecast == "score":
        return Forecaster(learner, name, X.columns.tolist())
    # A mean of logarithms understates variance by a factor that the residuals reveal.
    variance_ratio = np.exp(2 * spread * (target - learner.predict(values))).mean()
    intercept = center + np.log(variance_ratio * (per_year or bars_per_year(X.index))) / 2
    return Forecaster(learner, name, X.columns.tolist(), (float(intercept), float(spread)))


def walk_forward_forecasts(
    X: pd.DataFrame,
    y: pd.Series,
    model: Model = DEFAULT_MODEL,
    *,
    ends: pd.Series,
    folds: int = 4,
    **options: Any,
) -> pd.Series:
    """Forecast the later rows of a training period, each stretch from a model of its purged past.

    `ends` holds the time at which each row's label becomes known. `options` go to `fit_model`.
    """

    def forecast(split: Split) -> pd.Series:
        past = X.index.get_indexer(split.train)
        return fit_model(X.iloc[past], y.iloc[past], model, **options).predict(X.loc[split.test])

    if not X.index.equals(y.index):
        raise DataError("features and labels must have the same rows")
    # The warm-up would otherwise use up the first fold's training rows.
    start = X.notna().any(axis=1).to_numpy().argmax() if len(X) else 0
    splits = purged_folds(X.index[start:], folds=folds, end_time=ends)
    return pd.concat(in_threads(forecast, splits, "Forecasting"))


def in_threads(fit: Callable[[Any], T], splits: list[Any], description: str) -> list[T]:
    """Call `fit` on each split, one to a core."""
    from joblib import cpu_count

    results = []
    # Unlike an executor, this pool does not wait for running fits after Ctrl-C.
    with (
        step(description, len(splits)) as advance,
        ThreadPool(min(len(splits), cpu_count())) as pool,
    ):
        for result in pool.imap(fit, splits):
            results.append(result)
            advance()
    return results


def _numbers(table: pd.DataFrame, dtype: type = np.float32) -> np.ndarray:
    """The table as floats, with NaN for what is not finite."""
    kinds = table.dtypes
    for kind in kinds.unique():
        if not pd.api.types.is_numeric_dtype(kind):
            name = kinds.index[kinds.tolist().index(kind)]
            raise DataError(f"a model needs numbers, but {name!r} holds {kind} values")
    with np.errstate(over="ignore"):
        values = np.array(table.to_numpy(dtype, na_value=np.nan), order="C")
    values[np.isinf(values)] = np.nan
    return values
