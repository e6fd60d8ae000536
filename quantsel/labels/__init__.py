"""Targets, each with the time at which it becomes known."""

from quantsel.labels.factory import Labels, build_labels, make_labels
from quantsel.labels.kinds import KINDS, Kind, label_kind
from quantsel.labels.weights import uniqueness_weights

__all__ = [
    "KINDS",
    "Kind",
    "Labels",
    "build_labels",
    "label_kind",
    "make_labels",
    "uniqueness_weights",
]
