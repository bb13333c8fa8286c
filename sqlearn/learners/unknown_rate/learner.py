"""The one wrapper that makes any SQ learner tolerate flips at an unknown rate."""

import math

import attrs

from oracles.arrays import probability, whole_number
from oracles.concepts import Concept
from oracles.interface import ClassFlipsUpTo, Oracle, UnanswerableQuery
from sqlearn.cells.flips import highest_rate
from sqlearn.learners.fit import Fit, guarantee_note
from sqlearn.learners.unknown_rate import selection
from sqlearn.learners.unknown_rate.search import MAX_RUNS, RateSearch, gain_at
from sqlearn.learners.unknown_rate.shared import SharedOracle
from sqlearn.learners.wrapper import Wrapper

# Of what is left of a budget at each point, the part to spend.
_PILOT, _PILOT_CHOICE, _MAIN = 0.15, 0.1, 0.8


@attrs.frozen
class UnknownRateLearner(Wrapper):
    """Run ``learner`` on answers corrected for each of a grid of rates, and select one run.

    The grid grows as fine as the answers demand, but a sweep stops once ``guesses`` runs have
    earned no guarantee, or ``fresh_runs`` have spent examples; runs share their cell queries.
    On fragments it also stops after eight times ``guesses`` runs of any kind.
    Unless that settles it, a second sweep starts at the rate that the first one found. On a
    `Clean` oracle this is just ``learner``. Where there is no budget, a learner of whole examples
    that claims no guarantee first gets a shorter search, `RateSearch.settled`.

    Under `ClassFlipsUpTo`, pairs of rates are guessed in narrowing boxes; `class_losses` selects.

    On a budget, the second sweep gets most of the examples. A `QueryFamily` gets all that it asks
    for, and every run shares them. If that leaves none, selection is by cells, as on fragments.

    Guarantee
        If the grid is complete, its runs earn the learner's guarantee, and examples are whole,
        the error is at most the learner's plus ``epsilon``. On fragments the selection is right
        only if they identify the target within its class, so nothing is claimed. Nor is it under
        flips by class: a complete grid of pairs would take the square of the runs.

    Cost
        Tolerances are those of the learner times ``(1 - 2 * bound) / 2``.

    Source
        Kearns, "Efficient noise-tolerant learning from statistical queries" (1998).
    """

    epsilon: float = 0.025
    guesses: int = attrs.field(default=16, kw_only=True)
    fresh_runs: int = attrs.field(default=8, kw_only=True)

    def __attrs_post_init__(self) -> None:
        probability(self.epsilon, "epsilon")
        for name in ("guesses", "fresh_runs"):
            object.__setattr__(self, name, whole_number(getattr(self, name), name, most=MAX_RUNS))

    def learn(self, oracle: Oracle) -> Fit[Concept]:
        if oracle.noise.bound == 0:
            return self.learner.learn(oracle)
        oracle.require_two_classes(type(self).__name__)
        search = RateSearch(self.learner, oracle, self.epsilon, self.guesses, self.fresh_runs)
        if isinstance(oracle.noise, ClassFlipsUpTo):
            return search.by_class(oracle.noise.bounds)
        # Runs on cells share their answers, so a whole sweep of them costs little.
        costly = self.visibility is None and selection.sees_whole(oracle, None)
        if costly and oracle.can_refine and (fit := search.settled()):
            return fit
        shared = SharedOracle(oracle, gain_at(highest_rate(oracle.noise)))
        shared.start_sweep(_PILOT * oracle.remaining)
        fits, proven_below = search.sweep(shared, shared.budget / self.fresh_runs)
        try:
            best = self._select(search, fits, proven_below, _PILOT_CHOICE)
        except UnanswerableQuery:
            if oracle.can_refine:
                raise
            earlier, estimate = [], None  # The pilot's part of the budget was too small.
        else:
            if best.guaranteed or (math.isinf(proven_below) and oracle.can_refine):
                return best
            earlier, estimate = [best], gain_at(best.noise_rate or 0)
        shared.start_sweep(_MAIN * oracle.remaining)
        fits, proven_below = search.sweep(shared, shared.budget, estimate)
        return self._select(search, fits + earlier, proven_below, 1)

    def _select(
        self, search: RateSearch, fits: list[Fit[Concept]], proven_below: float, part: float
    ) -> Fit[Concept]:
        if search.refusal and not fits:
            raise search.refusal
        oracle, fits = search.oracle, selection.distinct(fits)
        whole, bound = selection.sees_whole(oracle, self.visibility), highest_rate(oracle.noise)
        select = selection.by_disagreement if whole else selection.by_cell_loss
        hypotheses = [fit.hypothesis for fit in fits]
        choice = select(oracle, hypotheses, bound, self.epsilon, part * oracle.remaining)
        obstacle, best = self._obstacle(oracle, proven_below, choice), fits[choice.index]
        reason = obstacle or "some run had valid answers, and the selection is sound"
        note = guarantee_note(not obstacle, reason)
        return Fit(best.hypothesis, min(choice.rate, bound), not obstacle, best.status, note)

    def _obstacle(self, oracle: Oracle, proven_below: float, choice: selection.Selected) -> str:
        if oracle.noise.bound is None:
            return "the noise is unmodelled"
        if math.isinf(choice.tolerance):
            return "selection on cells is right only if they identify the target"
        if choice.rate - choice.tolerance > oracle.noise.bound + 2 * self.epsilon:
            return "no hypothesis is nearly as accurate as the bound on the noise allows"
        if proven_below <= gain_at(choice.highest_rate):
            return "not every possible rate had a valid run that earned the learner's guarantee"
        if not choice.sound:
            return "too few examples were left to select among the runs"
        return ""
