"""Put each learner to each oracle."""

import functools
from collections.abc import Callable

import attrs

from oracles import Halfspace, Oracle, World
from sqlearn.experiments.building import Builder, ScenarioError, as_table
from sqlearn.experiments.kinds import Kind, Row
from sqlearn.experiments.snapshots import is_recorded, snapshots
from sqlearn.experiments.worlds import Split, build_learner, build_oracle, build_world
from sqlearn.learners.fit import Fit, Learner


@attrs.frozen
class Learn(Kind):
    world: object
    oracles: object
    learners: object

    def cases(self) -> list[Row]:
        oracles, learners = as_table(self.oracles, "oracles"), as_table(self.learners, "learners")
        if not (oracles and learners):
            raise ScenarioError("Name at least one [oracles.NAME] and one [learners.NAME].")
        return [{"oracle": o, "learner": learner} for o in oracles for learner in learners]

    def prepare(self, case: Row, builder: Builder) -> Callable[[], Row]:
        where = f"oracles.{case['oracle']}"
        keys = as_table(as_table(self.oracles, "oracles")[case["oracle"]], where)
        if "world" in keys:
            world = build_world(keys.pop("world"), builder, f"{where}.world")
        else:
            world = build_world(self.world, builder)
        table = as_table(self.learners, "learners")[case["learner"]]
        learner = build_learner(table, builder, f"learners.{case['learner']}")
        oracle = build_oracle(keys, world, builder, where)
        return functools.partial(_trial, world, oracle, learner, is_recorded(builder.place))


def _trial(world: World | Split, oracle: Oracle, learner: Learner, recorded: bool) -> Row:
    fit = learner.learn(oracle)
    if not isinstance(fit, Fit):
        raise TypeError(
            f"learn returned {type(fit).__name__}; it must return sqlearn.Fit(hypothesis)."
        )
    row: Row = {
        "error": world.error(fit.hypothesis),
        "noise_rate": fit.noise_rate,
        "queries": oracle.ledger.queries,
        "rounds": oracle.ledger.rounds,
        "samples": oracle.ledger.samples,
        "guaranteed": fit.guaranteed,
        "status": fit.status,
    }
    if isinstance(fit.hypothesis, Halfspace):
        row["hypothesis"] = [*fit.hypothesis.weights, fit.hypothesis.threshold]
    if recorded:
        row["_afterwards"] = functools.partial(snapshots, world, fit.hypothesis)
    return row


KIND = Learn
