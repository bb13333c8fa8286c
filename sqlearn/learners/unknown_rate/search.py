"""The search for flip rates: run a learner at one guess after another.

Only the order of the guesses varies. A proof must cover every rate, a learner without one can
follow the rate that its own result implies, and two rates are sought in narrowing boxes.
"""

import heapq
import math
from typing import NamedTuple

import attrs
import numpy as np

from oracles.arrays import Floats
from oracles.concepts import Concept
from oracles.interface import Oracle, UnanswerableQuery
from oracles.noise import ClassFlips, Correction
from sqlearn.cells.flips import highest_rate
from sqlearn.learners.fit import Fit, Learner, guarantee_note, shortfall_status
from sqlearn.learners.unknown_rate import selection
from sqlearn.learners.unknown_rate.guessed import GuessedOracle
from sqlearn.learners.unknown_rate.shared import SharedOracle
from sqlearn.learners.wrapper import declared_visibility

MAX_RUNS = 2000
_ZOOM = 0.05  # Guesses crowd within about this relative distance of an estimated gain.
_SETTLING_RUNS = 7
_RUNS_A_GUESS = 8  # Limits a sweep whose selection, being on cells, can prove nothing.
_BOXES = ((1, 0.08, 0.05), (0.6, 0.15, 0.08), (0.2, 0.8, 1))
"""The side of each over the bounds; then, of what is left of a budget, the parts for its runs and
for choosing among them."""
_FURTHER_BOXES = ((0.2, 1, 1), (0.1, 1, 1), (0.05, 1, 1))
"""Where there is no budget, and runs share their answers."""


def gain_at(rate: float) -> float:
    return 1 / (1 - 2 * rate)


def rate_at(gain: float) -> float:
    return (1 - 1 / gain) / 2


class GuessedRun(NamedTuple):
    fit: Fit[Concept] | None
    reach: float
    """How far the true gain may be from the guess, for the run to have had valid answers."""
    fresh: bool
    """Whether it spent examples, or was refused."""


@attrs.define
class RateSearch:
    """The options are those of `UnknownRateLearner`."""

    learner: Learner
    oracle: Oracle
    epsilon: float
    guesses: int
    fresh_runs: int
    refusal: UnanswerableQuery | None = None
    """The latest, which says why if no run gave a fit."""

    def run_at(self, shared: SharedOracle, rates: tuple[float, float], budget: float) -> GuessedRun:
        guessed, spent = GuessedOracle(shared, rates, budget), self.oracle.ledger.samples
        try:
            fit = self.learner.learn(guessed)
        except UnanswerableQuery as error:
            self.refusal, shared.rounds = error, max(shared.rounds, 4 * guessed.ledger.rounds)
            return GuessedRun(None, 0, fresh=True)
        if guessed.fell_short:
            fit = attrs.evolve(fit, guaranteed=False, status=shortfall_status(self.oracle))
        shared.rounds = max(guessed.ledger.rounds, 1)
        return GuessedRun(fit, guessed.reach, self.oracle.ledger.samples > spent)

    def sweep(
        self, shared: SharedOracle, budget: float, estimate: float | None = None
    ) -> tuple[list[Fit[Concept]], float]:
        """Guess in the widest range of gains not yet covered, favouring those near ``estimate``.

        With the fits comes a gain: at every true one below it, some run had valid answers and
        earned its guarantee.
        """

        def gap(low: float, high: float) -> tuple[float, float, float]:
            distance = abs(math.log(math.sqrt(low * high) / estimate)) if estimate else 0
            return -math.log(high / low) / (distance + _ZOOM) ** 2, low, high

        gaps, fits = [gap(1, shared.most_gain)], []
        guesses, fresh_runs = self.guesses, self.fresh_runs
        provable = selection.sees_whole(self.oracle, declared_visibility(self.learner))
        for number in range(MAX_RUNS if provable else min(_RUNS_A_GUESS * guesses, MAX_RUNS)):
            if not (gaps and guesses and fresh_runs):
                break
            _, low, high = heapq.heappop(gaps)
            gain = math.sqrt(low * high) if number else estimate or high
            run = self.run_at(shared, (rate_at(gain),) * 2, budget)
            proven = bool(run.fit and run.fit.guaranteed)
            fits += [run.fit] if run.fit else []
            guesses, fresh_runs = guesses - (not proven), fresh_runs - run.fresh
            reach = run.reach if proven else 0
            for part in (low, gain - reach), (gain + reach, high):
                if part[0] < part[1]:
                    heapq.heappush(gaps, gap(*part))
        unproven = [low for _, low, _ in gaps] if any(fit.guaranteed for fit in fits) else [1]
        return fits, min(unproven, default=math.inf)

    def settled(self) -> Fit[Concept] | None:
        """A run that the labels bear out, and that a clearly lower guess does not improve on. None
        if there is no such run within a few, or if the learner has a guarantee.

        Under uniform flips, each side of any hypothesis has at least the rate of contrary labels,
        and the target has just that on both. So a run is borne out if both sides show the rate
        guessed. Too high a guess can pass that test by chance, hence the lower one.
        """
        oracle, bound = self.oracle, highest_rate(self.oracle.noise)
        shared = SharedOracle(oracle, gain_at(bound), headroom=1)
        settled, least, guess = None, math.inf, rate_at(math.sqrt(shared.most_gain))
        for _ in range(_SETTLING_RUNS):
            fit = self.run_at(shared, (guess, guess), math.inf).fit
            if fit is None or fit.guaranteed:
                return None
            aim = selection.aim_at(guess, self.epsilon)
            [table] = selection.agreement_tables(oracle, [fit.hypothesis], aim / 2, math.inf)
            if (sides := table.sum(axis=1)).min() < self.epsilon:  # Too lopsided to show two rates.
                return None
            contrary = table[[0, 1], [1, 0]]
            disagreement, rate = float(contrary.sum()), float((contrary / sides).min())
            if settled and disagreement > least - aim / 2:
                return settled
            if max(disagreement - rate, abs(guess - rate) / 2) <= aim:
                note = guarantee_note(False, "the learner claims none")
                settled = attrs.evolve(fit, noise_rate=min(disagreement, bound), note=note)
                if guess <= aim:
                    return settled
                least, guess = disagreement, max(rate - 4 * aim, 0)
            else:
                settled, guess = None, min(rate, bound)
        return None

    def by_class(self, bounds: tuple[float, float]) -> Fit[Concept]:
        """Guess a rate for each class, in ever smaller boxes about the best run's rates."""
        corners = (ClassFlips(a, b).transition for a in (0, bounds[0]) for b in (0, bounds[1]))
        oracle, rates, fresh = self.oracle, np.array(bounds) / 2, 0
        shared = SharedOracle(oracle, max(Correction(each).gain for each in corners), headroom=1)
        best: list[Fit[Concept]] = []
        for number, (side, for_runs, for_choice) in enumerate(_BOXES + _FURTHER_BOXES):
            if number >= len(_BOXES) and (fresh == self.fresh_runs or not oracle.can_refine):
                break
            shared.start_sweep(for_runs * oracle.remaining)
            # The last box's first guess is the likeliest of all, so it may spend all that it needs.
            budget = shared.budget / (1 if for_choice == 1 else self.fresh_runs)
            fits, fresh = [*best], 0
            for guess in _in_box(rates, side if best else 1, bounds, self.guesses):
                asked = oracle.ledger.queries
                run = self.run_at(shared, guess, budget)
                fits += [run.fit] if run.fit else []
                # With no grid to complete, asking anew is as dear as spending examples.
                fresh += run.fresh or oracle.ledger.queries > asked
                if fresh == self.fresh_runs:
                    break
            if not (fits := selection.distinct(fits)):
                continue
            try:
                losses, fitted = selection.class_losses(
                    oracle,
                    [fit.hypothesis for fit in fits],
                    bounds,
                    selection.aim_at(float(rates.mean()), self.epsilon),
                    for_choice * oracle.remaining,
                    whole=selection.sees_whole(oracle, declared_visibility(self.learner)),
                )
            except UnanswerableQuery as error:
                self.refusal = error  # This box's part of the budget was too small.
            else:
                best, rates = [fits[losses.argmin()]], fitted[losses.argmin()]
        if not best:
            assert self.refusal is not None
            raise self.refusal
        note = (
            "No PAC guarantee: not every pair of flip rates had a run. The chosen one implies "
            f"{rates[0]:.3f} for true negatives and {rates[1]:.3f} for true positives."
        )
        return Fit(best[0].hypothesis, float(rates.mean()), False, best[0].status, note)


def _in_box(
    centre: Floats, side: float, bounds: tuple[float, float], count: int
) -> list[tuple[float, float]]:
    """The centre, then points of a box about it, which is moved to lie within the bounds.

    The far corner comes early, since many learners survive too high a guess but not too low a one.
    """
    from scipy.stats import qmc

    sides = side * np.array(bounds)
    corner = np.clip(centre - sides / 2, 0, bounds - sides)
    spread = [[1, 1], [1, 0], [0, 1], *qmc.Halton(2, scramble=False).random(count + 1)[1:]]
    points = np.vstack([centre, corner + sides * np.array(spread)]).tolist()
    return list(dict.fromkeys((a, b) for a, b in points))[:count]
