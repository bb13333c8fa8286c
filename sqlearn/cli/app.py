"""The entry point. Commands import what they need when they run, so that help is quick."""

import atexit
import gc
import importlib
import io
import sys
import traceback
from typing import Annotated

import typer

from sqlearn.cli.exits import (
    BAD_INPUT,
    CLOSED_PIPE,
    INTERNAL_FAULT,
    is_bad_input,
    unwinding_on_signals,
)
from sqlearn.output import printable

app = typer.Typer(
    help="Statistical-query learning from exact, fragmented, noisy or tabulated data.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for name in ("list", "run", "verify", "plan", "fit", "predict", "evaluate", "tabulate"):
    app.command(name)(importlib.import_module(f"sqlearn.cli.{name}").command)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib import metadata

        print(f"sqlearn {metadata.version('sqlearn')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    pass


def main(arguments: list[str] | None = None) -> None:
    if arguments is None:  # The process is ours. Collecting among new modules took 20% of its time.
        gc.set_threshold(20_000)
        atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):  # A narrow encoding must not fail finished work.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with unwinding_on_signals():
            app(arguments, prog_name="sqlearn")
    except SystemExit as stop:  # Typer gives a closed pipe the status of a failed expectation.
        sys.exit(CLOSED_PIPE if isinstance(stop.__context__, BrokenPipeError) else stop.code)
    except Exception as error:
        if is_bad_input(error):
            _complain(f"error: {error}")
            sys.exit(BAD_INPUT)
        _complain(
            f"{traceback.format_exc()}internal error: this is a fault in sqlearn, not in your "
            "input. Please report it, with the lines above."
        )
        sys.exit(INTERNAL_FAULT)


def _complain(message: str) -> None:
    print("\n".join(map(printable, message.split("\n"))), file=sys.stderr)
