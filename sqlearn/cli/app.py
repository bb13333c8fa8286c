"""The entry point. Commands import what they need when they run, so that help is quick."""

import importlib
import importlib.util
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
    if importlib.util.find_spec(f"sqlearn.cli.{name}"):
        app.command(name)(importlib.import_module(f"sqlearn.cli.{name}").command)


@app.callback()
def _root() -> None:
    pass


def main(arguments: list[str] | None = None) -> None:
    try:
        app(arguments, prog_name="sqlearn")
    except (ValueError, OSError) as error:
        message = "\n".join(printable(line) for line in str(error).split("\n"))
        print(f"error: {message}", file=sys.stderr)
        sys.exit(BAD_INPUT)
