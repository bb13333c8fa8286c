"""A scenario's world, simulated or a real table, and the oracles and learners set in it."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from oracles import Concept, DatabaseOracle, Oracle, TableOracle, World
from oracles.arrays import Floats, Ints, flip_rate, probability, whole_number
from oracles.interface import DEFAULT_DELTA
from oracles.interface.concept import predicted
from sqlearn.experiments.building import Builder, ScenarioError, as_table, call, located
from sqlearn.experiments.names import suggestion
from sqlearn.learners.fit import Learner

_DATASETS = ("breast_cancer", "digits", "iris", "wine")
_MAX_TABLE_VALUES = 10**8


@attrs.frozen(eq=False)
class Split:
    """A real table cut at random into unlabelled, labelled and test rows."""

    reference: Floats
    x: Floats
    y: Ints
    test_x: Floats
    test_y: Ints

    def error(self, hypothesis: Concept) -> float:
        return float(np.mean(predicted(hypothesis, self.test_x) != self.test_y))


def build_world(table: object, builder: Builder, where: str = "world") -> World | Split:
    keys = as_table(table, where)
    if "file" in keys or "dataset" in keys:
        return call(_split, keys, where, folder=builder.folder, rng=builder.rng)
    if "type" in keys:
        world = builder.build(keys, where)
        if not isinstance(world, World):
            raise ScenarioError(f"{where}: {keys['type']!r} does not give a World.")
        return world
    if "inputs" in keys:
        keys["inputs"] = builder.build(keys["inputs"], f"{where}.inputs")
        if "target" in keys:
            keys["target"] = builder.build(keys["target"], f"{where}.target", inputs=keys["inputs"])
    return call(World, keys, where)


def build_oracle(table: object, world: World | Split, builder: Builder, where: str) -> Oracle:
    keys = as_table(table, where)
    if keys.get("type") in ("TableOracle", "DatabaseOracle"):
        holder = TableOracle if keys.pop("type") == "TableOracle" else _in_duckdb
        return call(_table_oracle, keys, where, holder=holder, world=world, rng=builder.rng)
    offered: dict[str, Any] = {}
    if isinstance(inner := keys.get("oracle"), dict):  # A wrapper, such as PrivateOracle.
        keys["oracle"] = build_oracle(inner, world, builder, f"{where}.oracle")
    elif isinstance(world, Split):
        raise ScenarioError(f"{where}: a real table has no known target; use a TableOracle.")
    if isinstance(world, World):
        offered = {"inputs": world.inputs, "target": world.target}
    oracle = builder.build(keys, where, **offered)
    if not isinstance(oracle, Oracle):
        raise ScenarioError(f"{where}: 'type' must name an oracle, such as \"SampleOracle\".")
    return oracle


def build_learner(table: object, builder: Builder, where: str, **offered: Any) -> Learner:
    learner = builder.build(as_table(table, where), where, **offered)
    if not isinstance(learner, Learner):
        raise ScenarioError(f"{where}: 'type' must name a class with a learn(oracle) method.")
    return learner


def _split(
    *,
    folder: Path,
    rng: np.random.Generator,
    file: str | None = None,
    dataset: str | None = None,
    label: str = "label",
    positive: Any = None,
    features: Sequence[str] | None = None,
    reference: float = 0.35,
    test: float = 0.2,
) -> Split:
    if (file is None) == (dataset is None):
        raise ValueError("give either 'file' or 'dataset'.")
    if features is not None and not (isinstance(features, list) and features):
        raise ValueError(f"features={features!r} must be a list of column names.")
    names = None if features is None else tuple(map(str, features))
    if file is None:
        x, y = _dataset(dataset, names, 1 if positive is None else positive)
    else:
        path = folder / file
        with located(f"world.file={file!r}"):
            changed = path.stat().st_mtime_ns if path.is_file() else None
            x, y = _file(path, changed, label, names, positive)
    shares = np.cumsum([probability(reference, "reference"), probability(test, "test")])
    unlabelled, held, labelled = np.split(rng.permutation(len(y)), (shares * len(y)).astype(int))
    held = held[~np.isnan(x[held]).any(axis=1)]
    if not (len(unlabelled) and len(held) and len(labelled)):
        raise ValueError(
            f"reference={reference} and test={test} leave a part of these {len(y)} rows empty; "
            "their sum must be below 1, and some test rows must be complete."
        )
    return Split(x[unlabelled], x[labelled], y[labelled], x[held], y[held])


@functools.lru_cache(maxsize=4)
def _dataset(name: str, features: tuple[str, ...] | None, positive: int) -> tuple[Floats, Ints]:
    from sklearn import datasets

    if name not in _DATASETS:
        raise ValueError(f"dataset={name!r} is unknown. {suggestion(str(name), _DATASETS)}")
    data = getattr(datasets, f"load_{name}")()
    known = list(map(str, data.feature_names))
    for feature in set(features or ()) - set(known):
        raise ValueError(f"{name} has no feature {feature!r}. {suggestion(feature, known)}")
    if positive not in data.target.tolist():
        raise ValueError(f"positive={positive!r} must be a class from 0 to {data.target.max()}.")
    columns = [known.index(feature) for feature in features or known]
    return data.data[:, columns], (data.target == positive).astype(np.int64)


@functools.lru_cache(maxsize=4)
def _file(
    path: Path, changed: int | None, label: str, features: tuple[str, ...] | None, positive: Any
) -> tuple[Floats, Ints]:
    """``changed`` keeps the cache from serving an outdated file."""
    from sqlearn.data.files.arrays import read_arrays

    return read_arrays(path, features, label, positive=positive)[1:]


def _table_oracle(
    *,
    holder: Callable[..., Oracle],
    world: World | Split,
    rng: np.random.Generator,
    visible: int | None = None,
    rate: float = 0.0,
    bound: float | None = None,
    samples: int | None = None,
    delta: float = DEFAULT_DELTA,
) -> Oracle:
    """Show ``visible`` features of each labelled row, and flip labels at ``rate``."""
    if isinstance(world, Split):
        count = (
            len(world.y) if samples is None else whole_number(samples, "samples", most=len(world.y))
        )
        x, y, reference = world.x[:count], world.y[:count], world.reference
    else:
        most = _MAX_TABLE_VALUES // world.inputs.dimension
        x, y = world.sample(whole_number(samples, "samples", most=most), rng=rng)
        reference = world.inputs.sample(len(y), rng=rng)
    if visible is not None:
        shown = np.arange(x.shape[1]) < whole_number(visible, "visible", most=x.shape[1])
        x = np.where(rng.permuted(np.broadcast_to(shown, x.shape), axis=1), x, np.nan)
    y = y ^ (rng.random(len(y)) < flip_rate(rate, "rate"))
    if bound is not None and rate > flip_rate(bound, "bound"):
        raise ValueError(f"bound={bound} is below rate={rate}; raise the bound.")
    return holder(x, y, reference=reference, bound=bound, delta=delta, rng=rng)


def _in_duckdb(x: Floats, y: Ints, **options: Any) -> DatabaseOracle:
    """The rows go into a new database in memory, so a scenario reaches no server or file."""
    import duckdb

    connection = duckdb.connect(config={"threads": 1})
    connection.register("rows", {f"x{i}": c.copy() for i, c in enumerate(x.T)} | {"y": y})
    connection.execute("CREATE TABLE examples AS FROM rows; DROP VIEW rows")
    return DatabaseOracle(connection, "examples", label="y", **options)
