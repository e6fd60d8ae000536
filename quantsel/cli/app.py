"""The application, and how it ends: with one line for bad input, and promptly on Ctrl-C."""

import functools
import gc
import io
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any

import typer

from quantsel.cli import factors, runs, setup, tables
from quantsel.errors import QuantselError

INTERRUPTED = 130
GRACE_SECONDS = 1.2

app = typer.Typer(
    help="Screen features with Boruta-Shap, and backtest them on data that nothing has seen.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"quantsel {version('quantsel')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Options that come before any command."""


def _reporting_errors(command: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(command)
    def guarded(**arguments: Any) -> None:
        try:
            command(**arguments)
        except BrokenPipeError:
            raise  # Typer ends quietly when a reader such as head has had enough
        except (QuantselError, OSError, MemoryError) as error:
            typer.echo(f"error: {' '.join(str(error).split()) or 'out of memory'}", err=True)
            raise typer.Exit(1) from None

    return guarded


for _command in (
    setup.init,
    runs.run,
    runs.compare,
    runs.signal,
    runs.refit,
    tables.features,
    tables.audit,
    tables.select,
    factors.analyze,
    setup.schema,
):
    app.command()(_reporting_errors(_command))


def main() -> None:
    """Run the command line."""
    # Most of a short run is imports, whose objects live for ever and need no collecting.
    gc.set_threshold(200_000, 20, 20)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a Windows code page lacks most characters
        sys.stdout.reconfigure(errors="backslashreplace")
    _exit_soon_after_interrupt()
    try:
        app(prog_name="quantsel")
    finally:
        gc.freeze()


def _exit_soon_after_interrupt() -> None:
    """Python acts on Ctrl-C only between compiled calls, so a thread enforces a deadline."""
    heard, told = socket.socketpair()
    told.setblocking(False)
    signal.set_wakeup_fd(told.detach())

    def enforce() -> None:
        while heard.recv(1) != bytes([signal.SIGINT]):
            pass
        time.sleep(GRACE_SECONDS)
        import psutil

        for worker in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                worker.kill()
        if sys.stderr.isatty():
            os.write(2, b"\x1b[?25h\n")  # the progress bar hid the cursor
        os._exit(INTERRUPTED)

    threading.Thread(target=enforce, daemon=True).start()
