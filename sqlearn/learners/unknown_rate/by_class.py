"""Search for a flip rate for each class, in ever smaller boxes about the best run's rates."""

import numpy as np

from oracles.arrays import Floats
from oracles.concepts import Concept
from oracles.interface import Oracle, UnanswerableQuery
from oracles.noise import ClassFlips, Correction
from sqlearn.learners.fit import Fit, Learner
from sqlearn.learners.unknown_rate import selection
from sqlearn.learners.unknown_rate.shared import SharedOracle
from sqlearn.learners.unknown_rate.sweep import run_at
from sqlearn.learners.wrapper import declared_visibility

# The side of each box over the bounds; then, of what is left of a budget, the parts for its runs
# and for choosing among them.
_STAGES = ((1, 0.08, 0.05), (0.6, 0.15, 0.08), (0.2, 0.8, 1))
_FURTHER_STAGES = ((0.2, 1, 1), (0.1, 1, 1), (0.05, 1, 1))
"""Where there is no budget, and runs share their answers."""


def search_by_class(
    learner: Learner,
    oracle: Oracle,
    bounds: tuple[float, float],
    *,
    epsilon: float,
    guesses: int,
    fresh_runs: int,
) -> Fit[Concept]:
    corners = (ClassFlips(a, b).transition for a in (0, bounds[0]) for b in (0, bounds[1]))
    shared = SharedOracle(oracle, max(Correction(corner).gain for corner in corners), headroom=1)
    rates, refusal = np.array(bounds) / 2, None
    best: list[Fit[Concept]] = []
    fresh = 0
    for number, (side, for_runs, for_choice) in enumerate(_STAGES + _FURTHER_STAGES):
        if number >= len(_STAGES) and (fresh == fresh_runs or not oracle.can_refine):
            break
        shared.start_sweep(for_runs * oracle.remaining)
        # The last box's first guess is the likeliest of all, so it may spend all that it needs.
        budget, fits, fresh = shared.budget / (1 if for_choice == 1 else fresh_runs), [*best], 0
        for guess in _guesses(rates, side if best else 1, bounds, guesses):
            asked = oracle.ledger.queries
            run = run_at(learner, shared, guess, budget)
            fits += [run.fit] if run.fit else []
            refusal = run.refusal or refusal
            # With no grid to complete, a run that asks anew is as dear as one that spends examples.
            fresh += run.fresh or oracle.ledger.queries > asked
            if fresh == fresh_runs:
                break
        if not (fits := selection.distinct(fits)):
            continue
        try:
            losses, fitted = selection.class_losses(
                oracle,
                [fit.hypothesis for fit in fits],
                bounds,
                selection.aim_at(float(rates.mean()), epsilon),
                for_choice * oracle.remaining,
                whole=selection.sees_whole(oracle, declared_visibility(learner)),
            )
        except UnanswerableQuery as error:
            refusal = error  # This box's part of the budget was too small.
        else:
            best, rates = [fits[losses.argmin()]], fitted[losses.argmin()]
    if not best:
        assert refusal is not None
        raise refusal
    note = (
        "No PAC guarantee: not every pair of flip rates had a run. The chosen one implies "
        f"{rates[0]:.3f} for true negatives and {rates[1]:.3f} for true positives."
    )
    return Fit(best[0].hypothesis, float(rates.mean()), False, best[0].status, note)


def _guesses(
    centre: Floats, side: float, bounds: tuple[float, float], count: int
) -> list[tuple[float, float]]:
    """The centre, then points of a box about it, which is moved to lie within the bounds.

    The far corner comes early, since many learners survive too high a guess but not too low a one.
    """
    from scipy.stats import qmc

    sides = side * np.array(bounds)
    corner = np.clip(centre - sides / 2, 0, bounds - sides)
    spread = np.vstack(
        [[[1, 1], [1, 0], [0, 1]], qmc.Halton(2, scramble=False).random(count + 1)[1:]]
    )
    points = np.vstack([centre, corner + sides * spread]).tolist()
    return list(dict.fromkeys((a, b) for a, b in points))[:count]
