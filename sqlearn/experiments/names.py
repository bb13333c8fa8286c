"""What a scenario's ``type`` may name.

A TOML file alone cannot run arbitrary code: it reaches the public names, a few libraries'
distributions and classifiers, and Python files that lie beside it.
"""

import difflib
import functools
import importlib
import inspect
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from types import ModuleType
from typing import Any

_PUBLIC = ("oracles", "sqlearn", "sqlearn.theory", "sqlearn.nonmalicious")
_MEASURES = "sqlearn.experiments.measures."
_CLASSIFIERS = ("sklearn", "cleanlab")


def suggestion(name: str, known: Iterable[str]) -> str:
    names = sorted(known)
    if close := difflib.get_close_matches(name, names, n=1):
        return f"Did you mean {close[0]!r}?"
    return f"Choose from: {', '.join(names)}." if 0 < len(names) <= 25 else "See docs/scenarios.md."


def local_file(name: str, folder: Path) -> Path | None:
    """The file beside the scenario that ``module:name`` refers to, if there is one."""
    module, colon, _ = name.partition(":")
    path = folder / f"{module}.py"
    return path if colon and module.isidentifier() and path.is_file() else None


def local_member(name: str, folder: Path) -> Any:
    """What ``module:name`` refers to in such a file, or None if there is no file."""
    if (path := local_file(name, folder)) is None:
        return None
    return _member(load_module(path, path.read_bytes()), name.rpartition(":")[2])


def resolve(name: object, folder: Path) -> Callable[..., Any]:
    if not isinstance(name, str):
        raise ValueError(f"type={name!r} must be a name in quotes.")
    module, _, attribute = name.rpartition(":")
    if local_file(name, folder):
        found = local_member(name, folder)
    elif module in _PUBLIC:
        found = _public(attribute)
    elif module:
        found = _from_library(module, attribute)
    else:
        found = _public(name)
    if not callable(found):
        raise ValueError(f"{name!r} is not a class or a function.")
    return found  # type: ignore[no-any-return]


def _public(name: str) -> Any:
    first, _, method = name.partition(".")
    known: list[str] = []
    for package in map(importlib.import_module, _PUBLIC):
        exported = getattr(package, "__all__", None) or dir(package)
        known += [each for each in exported if not each.startswith("_")]
        if first in known:
            found = getattr(package, first)
            if not method:
                return found
            if inspect.isclass(found):
                return _member(found, method)
    raise ValueError(
        f"type={name!r} is unknown. {suggestion(first, known)} "
        "Your own is written module:name, for a file module.py beside the scenario."
    )


def _from_library(module: str, attribute: str) -> Any:
    is_classifier = module.partition(".")[0] in _CLASSIFIERS and "._" not in module
    if not (is_classifier or module == "scipy.stats" or module.startswith(_MEASURES)):
        raise ValueError(
            f"There is no file {module}.py beside the scenario. To use an installed package, "
            "import the name in such a file."
        )
    try:
        found = _member(importlib.import_module(module), attribute)
    except ImportError as error:
        raise ValueError(f"{module} cannot be imported: {error}.") from None
    if module.startswith(_MEASURES):
        allowed = getattr(found, "__module__", None) == module
    else:
        allowed = hasattr(found, "predict" if is_classifier else "ppf")
    if not allowed:
        raise ValueError(f"{module}:{attribute} is not a measure, a distribution or a classifier.")
    return found


def _member(owner: object, name: str) -> Any:
    if name.startswith("_") or not hasattr(owner, name):
        public = (each for each in dir(owner) if not each.startswith("_"))
        raise ValueError(f"There is no {name!r} there. {suggestion(name, public)}")
    return getattr(owner, name)


@functools.lru_cache(maxsize=64)
def load_module(path: Path, source: bytes) -> ModuleType:
    """Keyed by the source too, so that a long-lived worker never runs an outdated file."""
    module = ModuleType(f"_scenario_{path.stem}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    sys.path.insert(0, str(path.parent))
    # Python trusts cached bytecode after an edit within the same second, so none is written.
    before, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        exec(compile(source, path, "exec"), module.__dict__)
    except Exception as error:
        raise ValueError(f"{path} failed to load: {type(error).__name__}: {error}") from None
    finally:
        sys.dont_write_bytecode = before
        sys.path.remove(str(path.parent))
    return module
