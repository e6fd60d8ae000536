"""The command line. Commands import their stages when they run, so that help answers at once."""

from quantsel.cli.app import app, main

__all__ = ["app", "main"]
