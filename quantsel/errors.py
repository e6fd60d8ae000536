"""Errors that the user can fix. Each message is one line that names the cause and the place."""

from collections.abc import Iterable
from difflib import get_close_matches


class QuantselError(ValueError):
    """Bad input of any kind. The command line prints the message without a traceback."""


class DataError(QuantselError):
    """Prices, a feature table or labels that cannot be read or used."""


class ConfigError(QuantselError):
    """A setting that is unknown, out of range or at odds with another."""


class PluginError(QuantselError):
    """User code that failed to load, raised, or returned the wrong thing."""


class LookAheadError(QuantselError):
    """A feature or strategy whose past values depend on later prices."""


class ResourceError(QuantselError):
    """A job that needs a device, or more memory, than this machine has."""


def unknown(what: str, name: object, choices: Iterable[object]) -> str:
    """Word the message for an unknown name, with the nearest known one or a short list."""
    known = [str(choice) for choice in choices]
    if nearest := get_close_matches(str(name), known, n=1):
        return f"unknown {what} {name!r}; did you mean {nearest[0]!r}?"
    more = f" and {len(known) - 12} more" if len(known) > 12 else ""
    return f"unknown {what} {name!r}; choose from {', '.join(known[:12])}{more}"
