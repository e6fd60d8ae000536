"""Which model to fit."""

from collections.abc import Mapping
from typing import Any

from quantsel.errors import ConfigError
from quantsel.options import Options
from quantsel.trading.model.learners import XGBOOST, check_learner


class Model(Options):
    """The model that is fitted on the selected features."""

    estimator: str = XGBOOST
    """"xgboost", or the dotted name of a scikit-learn classifier or regressor, such as
    sklearn.linear_model.Ridge."""
    params: dict[str, Any] = {}  # noqa: RUF012 (pydantic copies it)
    """The estimator's parameters. Without any, XGBoost adds to a ridge regression; with some, it
    works alone."""
    factor: str | None = None
    """A feature to use as the forecast, as it is. Nothing is screened or fitted."""
    shrink: bool = True
    """Multiply the forecasts by the slope that they earn on purged folds. If false, the estimator
    works alone and is taken at its word, which saves the folds' fits."""

    def model_post_init(self, context: Any) -> None:
        if self.factor is not None and (self.params or self.estimator != XGBOOST):
            raise ConfigError("a factor is not fitted, so it takes no estimator or params")
        check_learner(self.estimator, self.params)

    @property
    def is_default(self) -> bool:
        """Whether it is the ridge regression with trees, and not an estimator alone."""
        return self.estimator == XGBOOST and not self.params and self.shrink

    def with_params(self, params: Mapping[str, Any]) -> "Model":
        """The same model with some parameters changed."""
        return self.replace(params={**self.params, **params})


DEFAULT_MODEL = Model()
