"""``sqlearn list``"""

import textwrap
import tomllib


def command() -> None:
    """List the bundled scenarios."""
    from sqlearn.experiments.bundled import bundled

    scenarios = bundled()
    width = max(map(len, scenarios)) + 2
    for name, path in scenarios.items():
        description = tomllib.loads(path.read_text(encoding="utf-8"))["description"]
        print(textwrap.fill(name.ljust(width) + description, 100, subsequent_indent=" " * width))
