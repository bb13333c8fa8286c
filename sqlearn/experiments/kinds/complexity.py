"""Find the examples that each learner needs from each oracle, and how that grows."""

from collections.abc import Callable, Sequence

import attrs

from oracles import Oracle, World
from sqlearn.experiments.building import Builder, ScenarioError, as_table, located
from sqlearn.experiments.complexity import (
    as_rivals,
    formula_column,
    learner_need,
    success_threshold,
)
from sqlearn.experiments.kinds import Row
from sqlearn.experiments.kinds.learn import Learn
from sqlearn.experiments.need import DEFAULT_DELTA, DEFAULT_MOST, DEFAULT_RUNS, check_search
from sqlearn.experiments.scaling import against_formula, exponents
from sqlearn.experiments.worlds import Split, build_learner, build_oracle, build_world
from sqlearn.learners.fit import Learner

_CASES = ("oracle", "learner")


@attrs.frozen
class Complexity(Learn):
    """One trial is one whole search, of ``runs`` runs of the learner."""

    epsilon: float | None = None
    delta: float = DEFAULT_DELTA
    runs: int = DEFAULT_RUNS
    most: int = DEFAULT_MOST
    formula: object = None

    def __attrs_post_init__(self) -> None:
        check_search(self.delta, self.runs, self.most)

    def prepare(self, case: Row, builder: Builder) -> Callable[[], Row]:
        where = f"oracles.{case['oracle']}"
        keys = as_table(as_table(self.oracles, "oracles")[case["oracle"]], where)
        if "samples" in keys:
            raise ScenarioError(f"{where}: leave out 'samples'; the search chooses it.")
        worlds = build_rivals(keys.pop("world", self.world), builder)
        candidates = [world.target for world in worlds if isinstance(world, World)]
        table = as_table(self.learners, "learners")[case["learner"]]
        with located("epsilon"):
            epsilon = success_threshold(self.epsilon, worlds)
        with located("formula"):
            formula = builder.build(self.formula, "formula")
            expected = {} if formula is None else formula_column(formula)

        def set_up(world: World | Split, samples: int) -> tuple[Learner, Oracle]:
            learner = build_learner(
                table, builder, f"learners.{case['learner']}", candidates=candidates
            )
            return learner, build_oracle(keys | {"samples": samples}, world, builder, where)

        set_up(worlds[0], 2)  # Shows a fault in the file before anything runs.
        most = min([self.most, *(len(world.y) for world in worlds if isinstance(world, Split))])
        search = {"delta": self.delta, "runs": self.runs, "most": most, "rng": builder.rng}
        return lambda: learner_need(set_up, worlds, epsilon, **search) | expected

    def tables(self, trials: Sequence[Row], grid: Sequence[str]) -> dict[str, list[Row]]:
        ran = [row for row in trials if not row["failure"]]
        compared = {} if self.formula is None else {"formula": against_formula(ran, _CASES)}
        return {"exponents": exponents(ran, _CASES, grid)} | compared


def build_rivals(table: object, builder: Builder) -> Sequence[World | Split]:
    """A scenario's world, or the several that a construction gives."""
    if "type" not in as_table(table, "world"):
        return [build_world(table, builder)]
    with located("world"):
        return as_rivals(builder.build(table, "world"))


KIND = Complexity
