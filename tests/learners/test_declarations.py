"""Learners go by what an oracle declares: its classes, its variance and its families."""

import attrs
import numpy as np
import pytest
from scipy import stats

import sqlearn
from oracles import (
    BooleanCube,
    CellQuery,
    Conjunction,
    ExactOracle,
    Gaussian,
    Halfspace,
    NoisyOracle,
    Query,
    SampleOracle,
    TableOracle,
    World,
)
from oracles.interface import CellAnswer, OracleWrapper, QueryFamily
from sqlearn import Fit, NoiseBlindLearner, UnknownRateLearner
from sqlearn.cells.chow_vector import ChowEstimate
from sqlearn.cells.flips import likelihood_profile, likelihood_terms
from sqlearn.cells.formulas import FormulaMoments, parts_of
from sqlearn.cells.partitions import coordinate_partitions
from sqlearn.cells.scaling import Scaling
from sqlearn.learners.unknown_rate.guessed import GuessedOracle
from sqlearn.learners.unknown_rate.shared import SharedOracle

FALSE_ALARM = 1e-6
WORLD = World(Gaussian.correlated(2, 0.6), Halfspace([1, -2], 0.3))
RIVAL = Halfspace([1, -1.5], 0.3)
TWO_CLASS = {
    "BoxLearner": sqlearn.BoxLearner().learn,
    "ConjunctionLearner": sqlearn.ConjunctionLearner().learn,
    "CoverLearner": sqlearn.CoverLearner().learn,
    "CuttingPlaneLearner": sqlearn.CuttingPlaneLearner().learn,
    "DecisionListLearner": sqlearn.DecisionListLearner().learn,
    "GradientLearner": NoiseBlindLearner().learn,
    "PairwiseLearner": sqlearn.PairwiseLearner([WORLD.target, RIVAL]).learn,
    "UnknownRateLearner": UnknownRateLearner(sqlearn.BoxLearner()).learn,
    "cell_loss": lambda oracle: sqlearn.cell_loss(oracle, RIVAL),
    "histogram_loss": lambda oracle: sqlearn.histogram_loss(oracle, RIVAL, tolerance=0.1),
}


@pytest.mark.parametrize("name", TWO_CLASS)
@pytest.mark.parametrize(("y", "found"), [(None, "no labels"), (np.arange(30) % 3, "3 classes")])
def test_other_than_two_classes_are_refused_before_anything_is_spent(name, y, found):
    oracle = TableOracle(WORLD.inputs.sample(30, rng=0), y)
    with pytest.raises(ValueError, match=f"{name} is for two classes.*{found}"):
        TWO_CLASS[name](oracle)
    assert oracle.ledger.samples == 0


class Blurred(OracleWrapper):
    """Adds Gaussian noise to each cell's frequency, and declares it."""

    def __init__(self, oracle, deviation, seed=0):
        super().__init__(oracle)
        self.deviation, self.rng = deviation, np.random.default_rng(seed)

    def can_answer(self, query):
        return isinstance(query, CellQuery)

    def answer_round(self, request):
        answers = request.put_to(self._oracle)
        return attrs.evolve(answers, answers=[self.blur(answer) for answer in answers])

    def blur(self, answer):
        noise = self.rng.normal(0, self.deviation, answer.value.shape)
        return attrs.evolve(
            answer,
            value=answer.value + noise,
            frequencies=answer.frequencies + noise,
            tolerance=answer.tolerances + 7 * self.deviation,
            added_variance=self.deviation**2,
        )


def blurred(world, deviation, seed=0):
    clean = SampleOracle(world.inputs, world.target, visible=1, samples=10**6, rng=seed)
    return Blurred(clean, deviation, seed)


def test_the_chow_estimate_allows_for_added_noise():
    exact, trials = ExactOracle(WORLD.inputs, WORLD.target), 200
    partitions = coordinate_partitions(exact)
    model = FormulaMoments(parts_of(Scaling(WORLD.inputs, [0, 1])), partitions)
    oracle, queries = Blurred(exact, 1e-3), [CellQuery(p.focus, p.edges) for p in partitions]
    estimates = [ChowEstimate(model, oracle.ask(queries)) for _ in range(trials)]
    whitened = np.array([estimate.first for estimate in estimates]) @ model.scaling.whitening
    ratios = whitened[:, :-1].var(axis=0, ddof=1) / estimates[0].noise
    low, high = stats.chi2(trials - 1).ppf([FALSE_ALARM, 1 - FALSE_ALARM]) / (trials - 1)
    # The declared figure is for the worst hypothesis, and about twice that for this one.
    assert (low / 2.2 < ratios).all()
    assert (ratios < high).all()


@pytest.mark.parametrize(("deviation", "status"), [(1e-4, "converged"), (0.02, "budget exhausted")])
def test_cutting_planes_report_added_noise_and_do_not_blame_the_target(deviation, status):
    fit = sqlearn.CuttingPlaneLearner().learn(blurred(WORLD, deviation))
    assert fit.status == status
    assert "contradict" not in fit.note


@pytest.mark.parametrize("name", ["CoverLearner", "CuttingPlaneLearner", "GradientLearner"])
def test_halfspaces_are_learned_through_added_noise(name):
    learner = getattr(sqlearn, name)(**({} if name == "GradientLearner" else {"rng": 0}))
    assert WORLD.error(learner.learn(blurred(WORLD, 3e-4)).hypothesis) <= 0.05


def test_added_noise_is_not_taken_for_positives_that_break_a_literal():
    # Each of three literals is lost with chance 0.0013; with the noise ignored, 0.35.
    world = World(BooleanCube(4, 0.8), Conjunction([0, 1, 2]))
    learner = sqlearn.ConjunctionLearner(0.02)
    fits = [learner.learn(blurred(world, 0.005, seed)) for seed in range(20)]
    lost = sum(fit.hypothesis != world.target for fit in fits)
    assert lost <= stats.binom(20, 0.005).isf(FALSE_ALARM)


def test_added_noise_in_a_cell_called_empty_does_not_outweigh_the_rest():
    # The first rule is right, but noise of one deviation fills a cell that only it calls empty.
    tables = np.array([[[0.5, 0], [0.25, 0.25]], [[0.499, 0.001], [0.2, 0.3]]])
    seen = tables[0] + [[0, 0.01], [0, 0]]
    answer = CellAnswer(seen, 0.07, effective_size=10**4, frequencies=seen, added_variance=1e-4)
    losses, _ = likelihood_profile(*likelihood_terms(tables, answer), 0)
    squares = np.square(tables - seen) / (tables / 10**4 + 1e-4)
    assert np.diff(losses) == pytest.approx(np.diff(squares.sum(axis=(1, 2))) / 2, rel=0.05)


def test_two_halfspaces_are_told_apart_through_added_noise():
    fit = sqlearn.PairwiseLearner([RIVAL, WORLD.target]).learn(blurred(WORLD, 1e-4))
    assert (fit.hypothesis, fit.guaranteed) == (WORLD.target, True)


@attrs.frozen
class Perceptron:
    """Builds its family afresh in each run, and notes the rows behind each answer."""

    sizes: list = attrs.field(factory=list)
    drifts: bool = False

    def learn(self, oracle):
        scale = 1 + self.drifts * len(self.sizes)

        def update(w, x, y):
            z = np.column_stack([x, np.ones(len(x))]) / scale
            return (y - (z @ w > 0))[:, None] * z

        family = QueryFamily(update, oracle.dimension + 1, norm=4)
        w = np.zeros(oracle.dimension + 1)
        for left in range(20, 0, -1):
            assert oracle.can_answer(family.at(w))
            [step] = oracle.ask([family.at(w)], rounds=left)
            self.sizes.append(step.effective_size)
            w = w + step.value
        return Fit(Halfspace(w[:-1], -w[-1]))


def noisy_table(**options):
    x, y = WORLD.sample(569, rng=0)
    return TableOracle(x, y ^ (np.random.default_rng(1).random(569) < 0.1), rng=0, **options)


@pytest.mark.parametrize("wrapper", [UnknownRateLearner, NoiseBlindLearner])
@pytest.mark.parametrize("options", [{}, {"reference": WORLD.inputs, "bound": 0.3}])
def test_a_family_has_every_row_in_every_round_of_every_guess(wrapper, options):
    learner = Perceptron()
    fit = wrapper(learner).learn(noisy_table(**options))
    assert set(learner.sizes) == {569}
    assert len(learner.sizes) == (2 * 16 * 20 if wrapper is UnknownRateLearner else 20)
    assert (WORLD.error(fit.hypothesis) <= 0.1) == (wrapper is UnknownRateLearner)


def test_a_family_that_changes_between_guesses_is_refused():
    with pytest.raises(ValueError, match="everything that changes in w"):
        UnknownRateLearner(Perceptron(drifts=True)).learn(noisy_table())


def test_a_corrected_answer_has_each_entrys_tolerance_and_covariance():
    def signed(x, y):
        return (2 * y - 1)[:, None] * np.clip(x, -1, 1) * [1, 0.01]

    def noisy(**options):
        return NoisyOracle(WORLD.inputs, WORLD.target, 0.25, samples=5000, rng=0, **options)

    query = Query(signed, bounds=([-1, -0.01], [1, 0.01]))
    [known] = noisy().ask([query])
    [guessed] = GuessedOracle(SharedOracle(noisy(bound=0.3), 2.5), (0.25, 0.25), 5000).ask([query])
    assert guessed.value == pytest.approx(known.value)
    assert guessed.covariance == pytest.approx(known.covariance)
    # Half is left for the guess's own error, and the mirror image takes half of delta.
    assert (2 * known.tolerances <= guessed.tolerances).all()
    assert (guessed.tolerances <= 2.2 * known.tolerances).all()
