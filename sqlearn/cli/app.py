"""The entry point. Commands import what they need when they run, so that help is quick."""

import importlib
import io
import sys

import typer

from sqlearn.output import printable

BAD_INPUT = 2

app = typer.Typer(
    help="Statistical-query learning from exact, fragmented, noisy or tabulated data.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for name in ("list", "run", "plan", "fit", "predict", "tabulate"):
    app.command(name)(importlib.import_module(f"sqlearn.cli.{name}").command)


def main(arguments: list[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # A narrow encoding must not fail finished work.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(arguments, prog_name="sqlearn")
    except (ValueError, OSError) as error:
        message = "\n".join(printable(line) for line in str(error).split("\n"))
        print(f"error: {message}", file=sys.stderr)
        sys.exit(BAD_INPUT)
