"""Verify models that are named in text on a table in a file, saving each trial as it finishes."""

import ast
import functools
import hashlib
import inspect
import json
import pkgutil
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import attrs

from sqlearn.experiments.building import bind, located
from sqlearn.experiments.dependencies import Dependencies
from sqlearn.experiments.names import local_member, resolve
from sqlearn.experiments.robustness.experiment import NoiseExperiment
from sqlearn.experiments.robustness.table import read_table
from sqlearn.experiments.robustness.verify import Robustness, checked_tasks, concluded, noises_for
from sqlearn.experiments.running import SweepRun

_MODEL = re.compile(r"\s*(?P<name>(?:[\w.]+:)?\w+)\s*(?P<arguments>\(.*\))?\s*", re.DOTALL)
_EXAMPLE = "'sklearn.tree:DecisionTreeClassifier(max_depth=3)'"


@attrs.frozen
class NamedModel:
    """``module:name(key=value)``. Each worker imports it for itself."""

    name: str
    arguments: dict[str, Any]
    folder: Path

    @classmethod
    def parse(cls, text: str, folder: Path) -> "NamedModel":
        """The values are read as literals, never run."""
        try:
            parts = _MODEL.fullmatch(text)
            call = ast.parse(f"f{parts['arguments'] or '()'}", mode="eval").body if parts else None
            if parts and isinstance(call, ast.Call) and isinstance(call.func, ast.Name):
                arguments = {k.arg: ast.literal_eval(k.value) for k in call.keywords if k.arg}
                if len(arguments) == len(call.args) + len(call.keywords):
                    return cls(parts["name"], arguments, folder)
        except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
            pass
        raise ValueError(
            f"The model {text!r:.200} must be module:name, with plain values for any options, as "
            f"in {_EXAMPLE}. Build anything else in a Python file, and name that: mine:model."
        )

    def __call__(self, epsilon: float, rng: Any) -> Any:
        with located(self.name):
            found = self._found()
            if not (inspect.isclass(found) or inspect.isroutine(found) or self.arguments):
                return found
            return bind(found, self.arguments, self.name, epsilon=epsilon, rng=rng)()

    def _found(self) -> Any:
        if ":" not in self.name:
            return resolve(self.name, self.folder)
        if (found := local_member(self.name, self.folder)) is not None:
            return found
        return pkgutil.resolve_name(self.name)


def verify_file(
    models: Sequence[str],
    run: SweepRun,
    *,
    table: dict[str, Any],
    noise: Sequence[str],
    trials: int,
    seed: int,
    **options: Any,
) -> Robustness:
    """``table`` has the arguments of `read_table`; ``options`` are `verify_robustness`'s."""
    folder = Path.cwd()
    named = {text.strip(): NamedModel.parse(text, folder) for text in models}
    rows = read_table(Path(), **table)
    short = {
        text.replace(model.name, model.name.split(":")[-1], 1): model
        for text, model in named.items()
    }
    experiment = NoiseExperiment(
        world=table,
        learners=short if len(short) == len(named) else named,
        noise=noises_for(rows, list(noise) or None),
        **options,
    )
    modules = [model.name.split(":")[0] for model in named.values() if ":" in model.name]
    needs = Dependencies.find(folder, [table["file"]], modules)
    asked = json.dumps([list(named), table, list(noise), trials, seed, options], sort_keys=True)
    return run.results(
        checked_tasks(experiment, seed, trials, needs),
        functools.partial(concluded, experiment, rows, seed),
        needs,
        [file.path for file in needs.files],
        hashlib.sha256(asked.encode()).hexdigest,
    )
