import numpy as np
import pytest

from oracles import (
    AdversarialOracle,
    Answer,
    Atoms,
    BooleanCube,
    Box,
    CountsOracle,
    CountTable,
    ExactOracle,
    Gaussian,
    Halfspace,
    NoisyOracle,
    OracleWrapper,
    Partition,
    SampleOracle,
    SimpleOracle,
    TableOracle,
    UnanswerableQuery,
    World,
)
from sqlearn import CoverLearner, cell_loss, histogram_loss
from sqlearn.cells.partitions import coordinate_partitions
from sqlearn.losses.histogram import histogram_losses
from tests.margins import FALSE_ALARM

WORLD = World(Gaussian.correlated(2, 0.6), Halfspace([1, -2], 0.3))
MAJORITY = World(BooleanCube(4, 0.4), Halfspace([2, 1, 1, -1], 1.5))


def test_the_uncorrected_loss_prefers_a_wrong_rule():
    square, target, wrong = Box([0, 0], [1, 1]), Halfspace([1, 0], 0.5), Halfspace([1, 1], 1)

    def advantage_of_wrong(**options):
        oracle = ExactOracle(square, target, rate=0.4, **options)
        right, other = (histogram_loss(oracle, h, tolerance=0.004) for h in (target, wrong))
        return right.value - other.value

    assert advantage_of_wrong(corrected=False) == pytest.approx(1 / 60, abs=0.008)
    assert advantage_of_wrong() == pytest.approx(-1 / 12, abs=0.008)
    fit = CoverLearner(0.02, rng=0).learn(ExactOracle(square, target, rate=0.4, bound=0.45))
    assert World(square, target).error(fit.hypothesis) <= 0.02


@pytest.mark.parametrize("rate", [0.1, 0.3])
def test_the_histogram_flips_its_prediction_at_the_rate_given(rate):
    # The first bit gives the label but for flips, and the second says nothing.
    target = Halfspace([1, 0], 0.5)
    oracle = ExactOracle(BooleanCube(2), target, rate=rate, corrected=False)
    loss = histogram_loss(oracle, target, tolerance=0.001, noise_rate=rate)
    assert loss.value == pytest.approx((rate * (1 - rate) + 0.25) / 2, abs=0.001)


@pytest.mark.parametrize(("samples", "status"), [(3000, "budget exhausted"), (10**7, "converged")])
def test_the_histogram_search_says_whether_its_budget_sufficed(samples, status):
    oracle = SampleOracle(WORLD.inputs, WORLD.target, visible=1, samples=samples, rng=0)
    assert CoverLearner(0.3, loss="histogram", rng=0).learn(oracle).status == status


def published(cells):
    partitions = [Partition((i,), [WORLD.inputs.quantile_edges(i, cells)]) for i in range(2)]
    tables = [np.round(1e9 * WORLD.inputs.label_cells(WORLD.target, p).value) for p in partitions]
    counts = [CountTable(p.focus, p.edges, t) for p, t in zip(partitions, tables, strict=True)]
    return CountsOracle(counts, reference=WORLD.inputs, bound=0.2)


class OneRound(OracleWrapper):
    """A budget whose spent examples answer nothing more."""

    def answer_round(self, request):
        if not self.remaining:
            raise UnanswerableQuery("All spent.")
        return super().answer_round(request)


class FromRows(SimpleOracle):
    finest_aim = 0.02

    def answer(self, query, delta):
        x, y = WORLD.sample(20_000, rng=self.ledger.rounds)
        return Answer(query.function(x[:, query.focus], y).mean(axis=0), 0.02, len(y))


def test_a_backend_that_only_runs_functions_answers_predicates_through_cells():
    oracle = FromRows(WORLD.inputs)
    assert WORLD.error(CoverLearner(0.2, loss="histogram", rng=0).learn(oracle).hypothesis) <= 0.2
    assert oracle.ledger.samples <= 2 * 20_000 * oracle.ledger.rounds


def noisy(**options):
    return NoisyOracle(WORLD.inputs, WORLD.target, 0.3, bound=0.4, visible=1, rng=0, **options)


BACKENDS = {
    "noisy": noisy,
    "one round": lambda: OneRound(noisy(samples=10**10)),
    "exact": lambda: ExactOracle(WORLD.inputs, WORLD.target),
    "adversary": lambda: AdversarialOracle(ExactOracle(WORLD.inputs, WORLD.target), "no signal"),
    "counts": lambda: published(4),
    "table": lambda: TableOracle(*WORLD.sample(20_000, rng=0), reference=WORLD.inputs),
}


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_histogram_loss_drives_the_search_on_every_backend(backend):
    oracle = BACKENDS[backend]()
    fit = CoverLearner(0.05, loss="histogram", rng=0).learn(oracle)
    assert WORLD.error(fit.hypothesis) <= 0.05
    assert fit.status == ("budget exhausted" if backend == "table" else "converged")
    assert oracle.ledger.queries > 50 or backend == "one round"


def test_the_histograms_of_a_cover_are_the_papers_loss():
    oracle, partitions = noisy(delta=FALSE_ALARM), coordinate_partitions(noisy(), 200)
    cells = WORLD.inputs.positive_cells(np.array([[1.0, 1]]), np.array([0.2]), partitions).value
    rates = np.array([0, 0.3])
    many = histogram_losses(oracle, partitions, 200 * cells, rates, bins=2000, tolerance=1e-4)
    exact = ExactOracle(WORLD.inputs, WORLD.target, rate=0.3, bound=0.4)
    for value, rate in zip(many.value[0], rates, strict=True):
        one = histogram_loss(exact, Halfspace([1, 1], 0.2), tolerance=0.004, noise_rate=rate)
        assert abs(value - one.value) <= many.tolerance + one.tolerance


@pytest.mark.parametrize("loss", ["cells", "histogram"])
def test_one_coarse_cover_does_not_claim_to_have_converged(loss):
    fit = CoverLearner(0.01, loss=loss, refine=False, rng=0).learn(BACKENDS["exact"]())
    assert fit.status == "precision limit"
    assert "about 600" in fit.note


def test_one_cover_that_is_fine_enough_converges():
    fit = CoverLearner(0.1, points=60, refine=False, rng=0).learn(BACKENDS["exact"]())
    assert (fit.status, WORLD.error(fit.hypothesis) <= 0.1) == ("converged", True)


def test_refinement_beats_one_cover():
    world = World(Gaussian.correlated(4, 0.6), Halfspace([1, -2, 0.5, 1], 3))
    oracle = ExactOracle(world.inputs, world.target)
    coarse, fine = (CoverLearner(0.01, refine=r, rng=0).learn(oracle) for r in (False, True))
    assert world.error(fine.hypothesis) <= 0.01 < world.error(coarse.hypothesis)
    assert not fine.guaranteed
    assert "affordable" in fine.note


def test_a_lattice_too_large_to_enumerate_is_searched():
    world = World(BooleanCube(7), Halfspace([3, -2, 1, 1, 2, -1, 1], 2.5))
    fit = CoverLearner(0.05, rng=0).learn(ExactOracle(world.inputs, world.target))
    assert world.error(fit.hypothesis) <= 0.05


def test_a_finite_support_earns_the_guarantee_only_with_enough_examples():
    def fit(**options):
        options |= {"visible": 1, "delta": FALSE_ALARM, "rng": 0}
        oracle = NoisyOracle(MAJORITY.inputs, MAJORITY.target, 0.3, **options)
        return CoverLearner(0.01).learn(oracle)

    earned, starved = fit(bound=0.4), fit(bound=0.4, samples=300)
    assert earned.guaranteed
    assert MAJORITY.error(earned.hypothesis) == 0
    exact = ExactOracle(MAJORITY.inputs, MAJORITY.target, rate=0.3, bound=0.4)
    assert CoverLearner(0.01).learn(exact).noise_rate == pytest.approx(0.3)
    assert (starved.guaranteed, starved.status) == (False, "budget exhausted")
    assert not fit(corrected=False).guaranteed


def test_no_guarantee_when_no_halfspace_labels_the_data():
    class Parity:
        def predict(self, x):
            return x.sum(axis=1) % 2

    fit = CoverLearner(0.05).learn(ExactOracle(BooleanCube(2), Parity()))
    assert not fit.guaranteed
    assert "no halfspace agrees" in fit.note


@pytest.mark.parametrize("inputs", [WORLD.inputs, Atoms([[1, 2]])])
@pytest.mark.parametrize("threshold", [-1, 1])
def test_constant_targets_are_learned(inputs, threshold):
    world = World(inputs, Halfspace([0, 0], threshold))
    fit = CoverLearner(rng=0).learn(SampleOracle(inputs, world.target, visible=1, rng=0))
    assert world.error(fit.hypothesis) == 0


def test_tables_and_counts_give_the_same_fit():
    x, y = WORLD.sample(20_000, rng=0)
    reference = WORLD.inputs.sample(4000, rng=1)
    table = TableOracle(x, y, reference=reference)
    partitions = [Partition((i,), [table.inputs.quantile_edges(i, 16)]) for i in range(2)]
    counted = [CountTable(p.focus, p.edges, p.count(x[:, p.focus], y)) for p in partitions]
    fit = CoverLearner(rng=0).learn(table)
    counts = CountsOracle(counted, reference=reference)
    from_counts = CoverLearner(rng=0).learn(counts)
    assert fit.hypothesis == from_counts.hypothesis
    assert WORLD.error(fit.hypothesis) <= CoverLearner().epsilon
    losses = [cell_loss(oracle, fit.hypothesis).value for oracle in (table, counts)]
    assert losses[0] == pytest.approx(losses[1])


@pytest.mark.parametrize(("dimension", "points"), [(3, 10**6), (30, None)])
def test_an_oversized_cover_is_refused_before_any_query(dimension, points):
    oracle = ExactOracle(Gaussian.correlated(dimension), Halfspace(np.ones(dimension)))
    with pytest.raises(ValueError, match="memory"):
        CoverLearner(points=points).learn(oracle)
    assert oracle.ledger.rounds == 0


@pytest.mark.parametrize(("shape", "offset"), [((20, 10), 0), ((30, 2), 1e12)])
def test_a_support_whose_labellings_cannot_be_listed_is_searched(shape, offset):
    inputs = Atoms(np.random.default_rng(0).random(shape) + offset)
    world = World(inputs, Halfspace(np.eye(shape[1])[0], offset + 0.5))
    fit = CoverLearner(refine=shape[1] < 10, rng=0).learn(ExactOracle(inputs, world.target))
    assert not fit.guaranteed
    assert world.error(fit.hypothesis) <= 0.2
