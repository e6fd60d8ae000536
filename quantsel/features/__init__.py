"""Causal, scale-free features from prices, and the checks that keep the future out of them."""

from quantsel.features.audit import audit_features
from quantsel.features.factory import FeatureSet, build_features
from quantsel.features.formulas.across import rank_within_dates
from quantsel.features.outside import Outside
from quantsel.features.registry import catalogue, describe
from quantsel.features.suspects import flag_suspects
from quantsel.features.user import feature

__all__ = [
    "FeatureSet",
    "Outside",
    "audit_features",
    "build_features",
    "catalogue",
    "describe",
    "feature",
    "flag_suspects",
    "rank_within_dates",
]
