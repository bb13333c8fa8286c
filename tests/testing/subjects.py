"""What the checks are tried on: correct oracles and learners, and ones with a planted fault."""

import math

import attrs
import numpy as np

import sqlearn
from oracles import (
    AdversarialOracle,
    Answer,
    ClassFlips,
    Clean,
    CountsOracle,
    CountTable,
    Empirical,
    ExactOracle,
    Halfspace,
    NoisyOracle,
    Partition,
    SampleOracle,
    SimpleOracle,
    TableOracle,
    UnanswerableQuery,
    UniformUpTo,
    View,
    World,
)
from sqlearn.theory import (
    largest_density,
    largest_variance,
    support_dimension,
    variance_lower_bound,
)

EPSILON = 0.1


class OwnOracle(SimpleOracle):
    """As a user would write one. The options plant faults."""

    def __init__(self, inputs, target, rng, *, thrift=1, rate=0.0, assumed=0.0, **declared):
        super().__init__(inputs, **declared)
        self.world, self.rng, self.thrift = World(inputs, target), rng, thrift
        self.rate, self.assumed = rate, assumed

    def examples(self, size):
        x, y = self.world.sample(size, rng=self.rng)
        return x, y ^ (self.rng.random(size) < self.rate)

    def answer(self, query, delta):
        signal = 1 - 2 * self.assumed
        width = (query.bounds[1] - query.bounds[0]) / signal
        entries = query.function(np.zeros((1, len(query.focus))), np.zeros(1, int)).size
        size = (width / query.tolerance) ** 2 * math.log(2 * entries / delta) / 2
        x, y = self.examples(math.ceil(size / self.thrift))
        seen, other = (query.function(x[:, query.focus], z).mean(axis=0) for z in (y, 1 - y))
        value = ((1 - self.assumed) * seen - self.assumed * other) / signal
        return Answer(value, query.tolerance, len(y))


class ReusesRows(OwnOracle):
    """Has rows enough for any queries that are fixed in advance."""

    rows = None

    def examples(self, size):
        if size > 10**4:
            raise UnanswerableQuery("Too fine for these rows.")
        self.rows = self.rows or super().examples(2500)
        return self.rows


class UnpaidFamilies(TableOracle):
    """Answers every member from the same rows, as if each had been fixed in advance."""

    def _log_choices(self, family):
        return 0.0


class ShowsItsRows(TableOracle):
    def __init__(self, x, y, rng):
        super().__init__(x, y, reference=Empirical(x), rng=rng)


def whole_rows(kind, **options):
    def make(inputs, target, rng):
        return kind(*World(inputs, target).sample(4000, rng=rng), rng=rng, **options)

    return make


class FixedSize(OwnOracle):
    """Has rows enough for coarse tolerances only."""

    def examples(self, size):
        return super().examples(10_000)


class ShowsEveryColumn(OwnOracle):
    def answer(self, query, delta):
        x, y = self.examples(math.ceil(10 / query.tolerance**2 * np.ptp(query.bounds) ** 2))
        return Answer(query.function(x, y).mean(axis=0), query.tolerance)


class RefusesEverything(SimpleOracle):
    def answer(self, query, delta):
        raise UnanswerableQuery("Not today.")


class Disguised:
    """Another oracle with some attributes replaced, and each answer altered."""

    def __init__(self, oracle, alter=lambda answer: answer, **replaced):
        self._oracle, self._alter = oracle, alter
        vars(self).update(replaced)

    def __getattr__(self, name):
        return getattr(self._oracle, name)

    def ask(self, queries, **options):
        return [self._alter(answer) for answer in self._oracle.ask(queries, **options)]


def biased(answer):
    return attrs.evolve(answer, value=answer.value + 2 * answer.tolerance)


def understated(answer):
    return attrs.evolve(answer, tolerance=answer.tolerance / 4)


def too_steady(answer):
    return attrs.evolve(answer, effective_size=answer.effective_size * 1e4, sampling=None)


def fragments(inputs, target, rng, *, rows=4000, rate=0.0):
    """Rows that show each coordinate half of the time."""
    x, y = World(inputs, target).sample(rows, rng=rng)
    return np.where(rng.random(x.shape) < 0.5, x, np.nan), y ^ (rng.random(rows) < rate)


def table(inputs, target, rng, rate=0.0, bound=None):
    x, y = fragments(inputs, target, rng, rate=rate)
    return TableOracle(x, y, reference=inputs, bound=bound, rng=rng)


def counts(inputs, target, rng, *, copies=1):
    x, y = World(inputs, target).sample(5000, rng=rng)
    foci = [(c,) for c in range(inputs.dimension)] + [(0, 1)] * (inputs.dimension > 1)
    cuts = [Partition(focus, [[-1, 0, 0.5, 2]] * len(focus)) for focus in foci]
    tables = [CountTable(p.focus, p.edges, copies * p.count(x[:, p.focus], y)) for p in cuts]
    return CountsOracle(tables, reference=inputs)


def simulated(kind, **options):
    return lambda inputs, target, rng: kind(inputs, target, rng=rng, **options)


def exact(**options):
    return lambda inputs, target, rng: ExactOracle(inputs, target, **options)


def disguised(make, *alter, **replaced):
    return lambda *arguments: Disguised(make(*arguments), *alter, **replaced)


def adversary(strategy, **options):
    return lambda inputs, target, rng: AdversarialOracle(
        ExactOracle(inputs, target, **options), strategy, rng=rng
    )


def single_views(inputs, target, rng):
    views = [View([coordinate]) for coordinate in range(inputs.dimension)]
    return Disguised(SampleOracle(inputs, target, rng=rng), views=views)


BACKENDS = {
    "exact": exact(),
    "exact, noise undone": exact(model=ClassFlips(0.1, 0.3), visible=1),
    "exact, noise bounded": exact(rate=0.2, bound=0.3),
    "sampled, whole": simulated(SampleOracle),
    "sampled, one visible": simulated(SampleOracle, visible=1),
    "sampled, two visible": simulated(SampleOracle, visible=2),
    "sampled, small budget": simulated(SampleOracle, visible=1, samples=3000),
    "sampled, huge budget": simulated(SampleOracle, visible=1, samples=10**12),
    "noisy, known": simulated(NoisyOracle, rate=0.3, visible=1),
    "noisy, known, budget": simulated(NoisyOracle, model=ClassFlips(0.3, 0.1), samples=50_000),
    "noisy, bounded": simulated(NoisyOracle, rate=0.3, bound=0.4, visible=1),
    "table": table,
    "table, bounded": lambda inputs, target, rng: table(inputs, target, rng, 0.2, 0.3),
    "table, its own inputs": whole_rows(TableOracle),
    "counts": counts,
    "adversarial, no signal": adversary("no signal", rate=0.2),
    "adversarial, random": adversary("random", rate=0.2, bound=0.3, visible=1),
}

FAULTY_ORACLES = {
    "biased by twice the tolerance": disguised(simulated(SampleOracle, visible=1), biased),
    "biased, exact": disguised(exact(), biased),
    "biased, with unknown noise": disguised(BACKENDS["noisy, bounded"], biased),
    "noise left uncorrected": disguised(BACKENDS["noisy, bounded"], noise=Clean()),
    "noise corrected at a wrong rate": simulated(OwnOracle, rate=0.3, assumed=0.25),
    "noise above the bound": disguised(BACKENDS["noisy, bounded"], noise=UniformUpTo(0.2)),
    "too few samples": simulated(OwnOracle, thrift=10),
    "a fixed sample size": simulated(FixedSize),
    "hidden coordinates answered": single_views,
    "hidden columns shown": simulated(ShowsEveryColumn),
    "an understated tolerance": disguised(simulated(SampleOracle, visible=1), understated),
    "an understated tolerance, on a table": disguised(table, understated),
    "counts of repeated rows": lambda inputs, target, rng: counts(inputs, target, rng, copies=50),
    "rows reused": simulated(ReusesRows),
    "a family's rows reused for free": whole_rows(UnpaidFamilies),
    "inputs that also answer": whole_rows(ShowsItsRows),
    "an understated variance": disguised(simulated(SampleOracle), too_steady),
    "everything refused": lambda inputs, target, rng: RefusesEverything(inputs),
}

LEARNERS = ("CoverLearner", "LikelihoodLearner", "CuttingPlaneLearner")


def learner(name):
    return getattr(sqlearn, name)(epsilon=EPSILON, rng=0)


class ConstantLearner:
    def learn(self, oracle):
        return sqlearn.Fit(Halfspace(np.zeros(oracle.inputs.dimension), 1))


@attrs.frozen
class IgnoresNoise:
    name: str = "CoverLearner"
    visibility = 1

    def learn(self, oracle):
        oracle.noise = Clean()
        return learner(self.name).learn(oracle)


FAULTY_LEARNERS = {"constant": ConstantLearner(), "ignores noise": IgnoresNoise()}


def printed_observation_7(inputs):
    density = largest_density(inputs).value
    return 1 / (12 * math.sqrt(inputs.dimension) * density**2), largest_variance(inputs)


def corrected_observation_7(inputs):
    density, rank = largest_density(inputs).value, support_dimension(inputs)
    return variance_lower_bound(density, inputs.dimension, rank), largest_variance(inputs)
