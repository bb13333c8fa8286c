"""What trials depend on besides their scenario: files, modules and the libraries' versions."""

import ast
import functools
import hashlib
import platform
import sys
from collections.abc import Iterable, Iterator
from importlib import metadata
from importlib.machinery import PathFinder
from pathlib import Path

import attrs

from sqlearn.experiments.names import load_module

_LIBRARIES = ("sqlearn", "numpy", "scipy", "scikit-learn")
_COVERED = {"sqlearn", "oracles", "numpy", "scipy", "sklearn", "attrs", *sys.stdlib_module_names}
_loaded: dict[str, str] = {}


@attrs.frozen
class Dependency:
    name: str
    """The same wherever the scenario's folder is moved."""
    path: Path
    digest: str


@attrs.frozen(cache_hash=True)
class Dependencies:
    folder: Path
    """Where the files are that a scenario names."""
    files: tuple[Dependency, ...]
    versions: tuple[tuple[str, str], ...]

    @classmethod
    def find(cls, folder: Path, data: Iterable[str], modules: Iterable[str]) -> "Dependencies":
        """Follow every import statement, from ``modules`` on, until it reaches a library."""
        files = {name: folder / name for name in data if (folder / name).is_file()}
        libraries, waiting, seen = set[str](), list(modules), set()
        while waiting:
            if (module := waiting.pop()) in seen:
                continue
            seen.add(module)
            for name, path in _modules(module, folder):
                if {"site-packages", "dist-packages"} & set(path.parts) - set(folder.parts):
                    libraries.update(_distributions().get(name, ()))
                    break
                files[f"module {name}"] = path
                waiting += _imports(name, path)
        return cls(
            folder,
            tuple(Dependency(name, path, digest(path)) for name, path in sorted(files.items())),
            tuple(library_versions(sorted(libraries)).items()),
        )


def library_versions(others: Iterable[str] = ()) -> dict[str, str]:
    versions = {name: _version(name) for name in (*_LIBRARIES, *others)}
    return versions | {"python": platform.python_version()}


@functools.lru_cache(maxsize=1)
def activate(needs: Dependencies) -> None:
    """Make sure that this process, which may be a long-lived worker, runs just these files."""
    for file in needs.files:
        # A module from elsewhere may rightly have another place on a worker.
        if not file.path.is_file() and not file.path.is_relative_to(needs.folder):
            continue
        if digest(file.path) != file.digest:
            raise OSError(f"{file.path} differs from the file that the run started with.")
    modules = [file for file in needs.files if file.name.startswith("module ")]
    if any(_loaded.get(file.name, file.digest) != file.digest for file in modules):
        for file in modules:
            sys.modules.pop(file.name.removeprefix("module "), None)
        load_module.cache_clear()
    _loaded.update({file.name: file.digest for file in modules})


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _modules(module: str, folder: Path) -> Iterator[tuple[str, Path]]:
    """The files that importing ``module`` would run, outermost first. It runs none of them."""
    parts, places = module.split("."), [str(folder), *sys.path]
    if parts[0] in _COVERED and not (folder / f"{parts[0]}.py").is_file():
        return
    for depth, part in enumerate(parts, start=1):
        spec = PathFinder.find_spec(part, places)
        if spec is None and depth == 1:  # An editable install may bring a finder of its own.
            spec = next(filter(None, (f.find_spec(part, None) for f in sys.meta_path)), None)
        if spec is None:
            return
        if spec.has_location and spec.origin:
            yield ".".join(parts[:depth]), Path(spec.origin)
        places = list(spec.submodule_search_locations or ())


def _imports(module: str, path: Path) -> Iterator[str]:
    try:
        tree = ast.parse(path.read_bytes())
    except (SyntaxError, ValueError):  # It is compiled, or loading it will say what is wrong.
        return
    package = module.split(".")[: None if path.stem == "__init__" else -1]
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) + 1 - node.level] if node.level else []
            for alias in node.names:
                yield ".".join(filter(None, [*base, node.module, alias.name]))


# Both are slow, and an upgrade does not change what a running process has imported.
_distributions = functools.cache(metadata.packages_distributions)
_version = functools.cache(metadata.version)
