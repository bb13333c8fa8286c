"""More than two classes, and no label at all."""

import numpy as np
import pytest

from oracles import (
    AdversarialOracle,
    Atoms,
    AttributeNoise,
    CellQuery,
    ClassFlips,
    CountsOracle,
    CountTable,
    ExactOracle,
    Gaussian,
    LinearClassifier,
    MaliciousExamples,
    MassartNoise,
    NoisyOracle,
    Query,
    SampleOracle,
    TableOracle,
    TransitionFlips,
    UniformFlips,
    World,
)
from tests.margins import margin

TARGET = LinearClassifier([[1, 0], [0, 1], [-1, -1]], [0, 0.2, 0.5])
INPUTS = Gaussian.correlated(2, 0.3)
MATRIX = [[0.7, 0.3, 0], [0, 0.9, 0.1], [0.2, 0.2, 0.6]]
MODELS = [
    UniformFlips(0.3),
    TransitionFlips(MATRIX),
    MassartNoise(0.3),
    MaliciousExamples(0.2),
    AttributeNoise(0.2),
]
CELLS = CellQuery((0,), [[0.0]], 0.01)
ROWS = 100_000


def indicators():
    [term] = CELLS.terms(2, classes=3)
    return Query(term, term.focus, 0.02)


@pytest.mark.parametrize("inputs", [INPUTS, Atoms(INPUTS.sample(50, rng=0))], ids=type)
@pytest.mark.parametrize("model", MODELS, ids=type)
@pytest.mark.parametrize("corrected", [False, True])
def test_every_backend_describes_the_examples_that_the_noise_makes(inputs, model, corrected):
    world = World(inputs, TARGET)
    x, y = world.sample(ROWS, rng=1)
    if not (corrected and model.transition is not None):
        x, y = model.corrupt(x, y, world, rng=2)
    [rows] = TableOracle(x, y, reference=inputs).ask([CellQuery((0,), [[0.0]])])
    options = {"model": model, "corrected": corrected}
    exact = ExactOracle(inputs, TARGET, **options)
    hostile = AdversarialOracle(exact, "no signal")
    for oracle in (exact, NoisyOracle(inputs, TARGET, rng=0, **options), hostile):
        assert oracle.classes == 3
        for query in (CELLS, indicators()):
            [answer] = oracle.ask([query])
            gap = np.abs(np.reshape(answer.value, (2, 3)) - rows.value).max()
            assert gap <= answer.tolerance + margin(ROWS)


@pytest.mark.parametrize(
    ("model", "matrix"),
    [(UniformFlips(0.3), 0.15 + 0.55 * np.eye(3)), (TransitionFlips(MATRIX), MATRIX)],
)
def test_labels_move_as_the_matrix_says(model, matrix):
    for true, row in enumerate(matrix):
        x, y = np.zeros((ROWS, 2)), np.full(ROWS, true)
        observed = model.corrupt(x, y, World(INPUTS, TARGET), rng=0)[1]
        assert np.abs(np.bincount(observed, minlength=3) / ROWS - row).max() <= margin(ROWS)


def test_counts_have_as_many_classes_as_columns():
    oracle = CountsOracle([CountTable((0,), [[0]], [[1, 2, 3], [4, 0, 0]])], reference=INPUTS)
    assert oracle.classes == 3
    assert oracle.ask([CellQuery((0,), [[]])])[0].value.tolist() == [[0.5, 0.2, 0.3]]


def test_examples_without_a_label_have_one_class():
    table = TableOracle(INPUTS.sample(ROWS, rng=0))
    for oracle in (table, ExactOracle(INPUTS), SampleOracle(INPUTS, rng=0)):
        [answer] = oracle.ask([CellQuery((0,), [[0.0]], 0.05)])
        assert (oracle.classes, answer.value.shape) == (1, (2, 1))
        assert np.abs(answer.value - 0.5).max() <= answer.tolerance


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: NoisyOracle(INPUTS, TARGET, model=ClassFlips(0.1, 0.2)), "the target has 3"),
        (lambda: ExactOracle(INPUTS, rate=0.1), "no label to flip"),
        (lambda: TransitionFlips([[0.9, 0.2], [0.1, 0.8]]), "Transpose"),
        (lambda: ExactOracle(INPUTS, TARGET, model=TransitionFlips([[1, 0, 0]] * 3)), "undone"),
        (lambda: ExactOracle(INPUTS, TARGET).require_two_classes("Mine"), "Mine .* 3 classes"),
    ],
)
def test_a_mismatch_of_classes_is_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()
