"""Where the scenarios that ship with the package are."""

from pathlib import Path


def bundled() -> dict[str, Path]:
    package = Path(__file__).parent.parent
    # A wheel holds the folder inside the package, and a checkout beside it.
    folder = (
        package / "scenarios"
        if (package / "scenarios").is_dir()
        else package.with_name("scenarios")
    )
    return {path.stem: path for path in sorted(folder.glob("*.toml"))}
