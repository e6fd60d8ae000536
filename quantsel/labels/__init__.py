"""Targets, each with the time at which it becomes known."""

from quantsel.labels.factory import KINDS, Labels, build_labels, make_labels
from quantsel.labels.weights import uniqueness_weights

__all__ = ["KINDS", "Labels", "build_labels", "make_labels", "uniqueness_weights"]
