"""The two plain experiments: learners put to oracles, and any function that gives numbers."""

import functools

import attrs

from oracles import Halfspace
from sqlearn.experiments.building import Builder, ScenarioError, as_table, check_table
from sqlearn.experiments.rows import Row
from sqlearn.experiments.snapshots import is_recorded, snapshots
from sqlearn.experiments.sweep import Experiment, Measured, Work
from sqlearn.experiments.trial import Trial
from sqlearn.experiments.worlds import build_learner, build_oracle, build_world


@attrs.frozen
class MeasureExperiment(Experiment):
    measure: object

    def prepare(self, case: Row, builder: Builder) -> Work:
        return builder.prepare(self.measure, "measure")


@attrs.frozen
class LearnExperiment(Experiment):
    world: object
    oracles: Row = attrs.field(validator=check_table)
    learners: Row = attrs.field(validator=check_table)

    def cases(self) -> list[Row]:
        if not (self.oracles and self.learners):
            raise ScenarioError("Name at least one [oracles.NAME] and one [learners.NAME].")
        return [{"oracle": o, "learner": name} for o in self.oracles for name in self.learners]

    def prepare(self, case: Row, builder: Builder) -> Work:
        where, name = f"oracles.{case['oracle']}", case["learner"]
        keys = as_table(self.oracles[case["oracle"]], where)
        place = f"{where}.world" if "world" in keys else "world"
        world = build_world(keys.pop("world", self.world), builder, place)
        learner = build_learner(self.learners[name], builder, f"learners.{name}")
        oracle = build_oracle(keys, world, builder, where)

        def work() -> Measured:
            scored = Trial(learner.learn, oracle, world.error).run()
            fit, hypothesis = scored.fit, scored.fit.hypothesis
            row: Row = {
                "error": scored.error,
                "noise_rate": fit.noise_rate,
                "queries": oracle.ledger.queries,
                "rounds": oracle.ledger.rounds,
                "samples": oracle.ledger.samples,
                "guaranteed": fit.guaranteed,
                "status": fit.status,
            }
            if isinstance(hypothesis, Halfspace):
                row["hypothesis"] = [*hypothesis.weights, hypothesis.threshold]
            pictures = functools.partial(snapshots, world, hypothesis)
            return Measured(row, pictures if is_recorded(builder.place) else dict)

        return work
