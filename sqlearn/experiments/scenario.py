"""The scenario file: its common keys, its grid, and the trials that it stands for."""

import difflib
import hashlib
import itertools
import json
import math
import os
import pkgutil
import re
import tomllib
from collections.abc import Container, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from oracles.arrays import whole_number
from sqlearn.experiments.building import ScenarioError, as_table, call, located
from sqlearn.experiments.bundled import bundled
from sqlearn.experiments.dependencies import Dependencies, digest
from sqlearn.experiments.expectations import Expectation
from sqlearn.experiments.names import local_file, suggestion
from sqlearn.experiments.rows import selected
from sqlearn.experiments.sweep import Experiment, Task, check_size

FORMAT = 1
MAX_BYTES = 2**20
MAX_NESTING = 32
_FULLY_CHECKED_POINTS = 100
_KINDS = {
    "learn": "learning:LearnExperiment",
    "measure": "learning:MeasureExperiment",
    "complexity": "complexity:NeedExperiment",
    "robustness": "robustness.experiment:NoiseExperiment",
}
_COMMON_KEYS = ("format", "description", "kind", "seed", "trials", "grid", "expect")
_RESERVED_COLUMNS = (
    *("trial", "failure", "seconds"),
    *("error", "noise_rate", "queries", "rounds", "guaranteed", "status", "hypothesis"),
)
_KEY_PART = r"""\.\s*+(?:[\w-]++|"(?:[^"\\]|\\.)*+"|'[^']*+')\s*+"""
_DEEP_KEY = re.compile(f"(?:{_KEY_PART}){{{MAX_NESTING}}}")


@attrs.frozen
class Scenario:
    path: Path
    description: str
    kind: str
    seed: int
    trials: int
    grid: dict[str, list[tuple[Any, Any]]]
    """For each swept name, its (label, value) pairs."""
    expectations: tuple[Expectation, ...]
    settings: dict[str, Any]
    """The kind's own keys, with ``"$name"`` where a swept value goes."""
    text: str = attrs.field(repr=False)

    @property
    def name(self) -> str:
        return self.path.stem

    def experiment(self, point: Mapping[str, Any] | None = None) -> Experiment:
        """At one grid point; by default, the first."""
        values = {name: pairs[0][1] for name, pairs in self.grid.items()} | dict(point or {})
        settings = _substituted(self.settings, {f"${name}": v for name, v in values.items()})
        kind: type[Experiment] = pkgutil.resolve_name(f"{__package__}.{_KINDS[self.kind]}")
        return call(kind, settings, self.path.name)

    def plan(self, needs: Dependencies | None = None) -> list[Task]:
        """Every task, in the order of the results. Raises for a fault that shows unrun."""
        tasks, needs = list[Task](), needs or self.dependencies()
        points = list(itertools.product(*(range(len(pairs)) for pairs in self.grid.values())))
        for number, indices in enumerate(points):
            chosen = {name: self.grid[name][i] for name, i in zip(self.grid, indices, strict=True)}
            experiment = self.experiment({name: value for name, (_, value) in chosen.items()})
            labels = {name: label for name, (label, _) in chosen.items()}
            own = experiment.tasks(self.seed, self.trials, needs, number, **labels)
            check_size(len(points) * len(own))
            _check_names(self.grid, experiment.cases()[0])
            tasks += own
            # On a large grid, trying each value once finds a bad one without a long wait.
            if len(points) <= _FULLY_CHECKED_POINTS or np.count_nonzero(indices) <= 1:
                for task in own[:: self.trials]:
                    task.work()
        settings = [task.labels for task in tasks[:: self.trials]]
        for index, expectation in enumerate(self.expectations):
            if expectation.table == "trials" and expectation.where.keys() <= settings[0].keys():
                with located(f"expect[{index}]"):
                    selected(settings, expectation.where)
        return tasks

    def dependencies(self) -> Dependencies:
        strings = list(_leaves([self.settings, self.grid]))
        data = [value for key, value in strings if key == "file"]
        data += [v for name, pairs in self.grid.items() if f"${name}" in data for _, v in pairs]
        modules = [v.partition(":")[0] for _, v in strings if re.fullmatch(r"[\w.]+:\w+", v)]
        return Dependencies.find(self.path.parent, map(str, data), modules)

    def inputs(self) -> list[Path]:
        """The scenario's file, and any other that one of its values might name."""
        names = {value for _, value in _leaves([self.settings, self.grid])}
        paths = [self.path, *map(Path, names), *(self.path.parent / name for name in names)]
        return list(filter(os.path.isfile, paths))

    def fingerprint(self) -> str:
        """Changes with the seed, the scenario's content, or a file that it names.

        Expectations affect no trial, so that mending one does not cost a long run.
        """
        content = {key: value for key, value in _parse(self.text).items() if key != "expect"}
        total = hashlib.sha256(json.dumps([self.seed, content], default=str).encode())
        for key, value in _leaves([self.settings, self.grid]):
            named = (
                self.path.parent / value if key == "file" else local_file(value, self.path.parent)
            )
            if named is not None and named.is_file():
                total.update(bytes.fromhex(digest(named)))
        return total.hexdigest()


def load_scenario(source: str | Path, *, seed: int | None = None) -> Scenario:
    """Read a bundled scenario by name, or a TOML file. ``seed`` replaces the file's."""
    path = _find(source)
    with located(path.name):
        if path.stat().st_size > MAX_BYTES:
            raise ValueError(f"the file is larger than the limit of {MAX_BYTES:,} bytes.")
        try:
            text = path.read_text(encoding="utf-8-sig")
        except UnicodeDecodeError:
            raise ValueError("TOML must be UTF-8; save the file in that encoding.") from None
        keys = _parse(text)
        for key in keys.keys() - _COMMON_KEYS:
            if close := difflib.get_close_matches(key, _COMMON_KEYS, n=1, cutoff=0.85):
                raise ValueError(f"unknown key {key!r}. Did you mean {close[0]!r}?")
        if (version := keys.pop("format", FORMAT)) != FORMAT:
            raise ValueError(
                f"format={version!r}, but this version reads {FORMAT}; upgrade sqlearn."
            )
        return _scenario(path, text, keys if seed is None else keys | {"seed": seed})


def _scenario(path: Path, text: str, keys: dict[str, Any]) -> Scenario:
    settings = {key: value for key, value in keys.items() if key not in _COMMON_KEYS}
    if (kind := str(keys.get("kind", "learn"))) not in _KINDS:
        raise ValueError(f"kind={kind!r} is unknown. {suggestion(kind, _KINDS)}")
    if not isinstance(expect := keys.get("expect", []), list):
        raise ValueError("write each expectation under [[expect]], with double brackets.")
    trials, grid = (
        whole_number(keys.get("trials", 1), "trials"),
        _axes(keys.get("grid", {}), settings),
    )
    check_size(trials * math.prod(map(len, grid.values())))
    return Scenario(
        path=path,
        description=str(keys.get("description", "")),
        kind=kind,
        seed=whole_number(keys.get("seed", 0), "seed", least=0),
        trials=trials,
        grid=grid,
        expectations=tuple(call(Expectation, e, f"expect[{i}]") for i, e in enumerate(expect)),
        settings=settings,
        text=text,
    )


def _find(source: str | Path) -> Path:
    path, known = Path(source), bundled()
    if path.is_file():
        return path.resolve()
    if str(source) in known:
        return known[str(source)]
    raise ScenarioError(
        f"{str(source)!r} is no file or bundled scenario. {suggestion(str(source), known)}"
    )


def _parse(text: str) -> dict[str, Any]:
    too_deep = ValueError(f"tables and lists nest deeper than the limit of {MAX_NESTING}.")
    if _DEEP_KEY.search(text):  # The parser's time and memory grow as the square of a.b.c...
        raise too_deep
    try:
        keys = tomllib.loads(text)
    except RecursionError:
        raise too_deep from None
    level: list[Any] = [keys]
    for _ in range(MAX_NESTING):
        level = [child for value in level for _, child in _children(value)]
    if level:
        raise too_deep
    return keys


def _axes(grid: object, settings: dict[str, Any]) -> dict[str, list[tuple[Any, Any]]]:
    axes = {}
    used = {value[1:] for _, value in _leaves(settings) if value.startswith("$")}
    for name, values in as_table(grid, "grid").items():
        if not (isinstance(values, list | dict) and values):
            raise ValueError(f"grid.{name} must be a list of values, or a table of named values.")
        if name not in used:
            raise ValueError(f'grid.{name} is not used; write "${name}" where its value goes.')
        pairs = values.items() if isinstance(values, dict) else ((_label(v), v) for v in values)
        axes[name] = list(pairs)
    for name in sorted(used - axes.keys()):
        raise ValueError(f'"${name}" has no list of values under [grid].')
    _check_names(axes, _RESERVED_COLUMNS)
    return axes


def _check_names(axes: Iterable[str], columns: Container[str]) -> None:
    """A swept value would take the place of the result, and pass for it."""
    for name in axes:
        if name in columns or name.startswith("_"):
            raise ScenarioError(f"grid.{name} would clash with a column of the results; rename it.")


def _label(value: object) -> object:
    return value if isinstance(value, str | int | float) else json.dumps(value, default=str)


def _children(value: object) -> list[tuple[object, Any]]:
    if isinstance(value, dict):
        return list(value.items())
    return list(enumerate(value)) if isinstance(value, list | tuple) else []


def _leaves(value: object) -> Iterator[tuple[object, str]]:
    """Every string inside, with its key."""
    for key, child in _children(value):
        yield from [(key, child)] if isinstance(child, str) else _leaves(child)


def _substituted(value: Any, values: Mapping[str, Any]) -> Any:
    if isinstance(value, dict):
        return {key: _substituted(child, values) for key, child in value.items()}
    if isinstance(value, list):
        return [_substituted(child, values) for child in value]
    return values.get(value, value) if isinstance(value, str) else value
