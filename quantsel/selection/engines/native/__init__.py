"""The compiled CPU engine."""

from quantsel.selection.engines.native.engine import NativeEngine

__all__ = ["NativeEngine"]
