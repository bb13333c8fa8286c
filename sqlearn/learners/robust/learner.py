"""A linear rule from whole examples, under noise of a stated or an unknown kind."""

from typing import ClassVar

import attrs
import numpy as np
from scipy.special import softmax

from oracles.arrays import Seed, probability
from oracles.concepts import LinearClassifier
from oracles.interface import Oracle
from sqlearn.learners.fit import NOISE_KINDS, require_whole_examples
from sqlearn.learners.frugal import NOTE, FlipRates, fit_frugally
from sqlearn.learners.robust.choice import calibrated, choose, on_all_rows
from sqlearn.learners.robust.evidence import transition_interval
from sqlearn.learners.robust.result import Assumed, RobustFit, as_hypothesis
from sqlearn.learners.robust.rounds import Rounds

MOST_CLASSES = 100
_DEFAULT_EPSILON = 0.01
_NOTES = {
    "none": "No sign of flipped labels was found, beyond classes that overlap.",
    "uniform": "Labels were taken to flip at one rate.",
    "class-conditional": "Labels were taken to flip at rates that depend on the true class alone.",
    "massart": "Flip rates were taken to vary with the input, and to stay below one half.",
    "malicious": "Some examples were taken to be arbitrary, in their inputs too.",
}


@attrs.frozen
class RobustLearner:
    """A linear rule for two or more classes, with the chance of each true class.

    Method
        For uniform and class-conditional flips it maximises the likelihood of the observed labels,
        ``softmax(W x) T``. For Massart and malicious noise it minimises a sigmoid loss, which tends
        to the error rate. Both run under a ridge that is relaxed in steps, and far rows count less.
        With ``noise="unknown"`` it tests whether flip rates vary with the input, and otherwise
        takes the fewest rates that the labels call for. With two classes and few rows a feature,
        the likelihood's ridge is chosen by approximate leave-one-out loss.

    Guarantee
        None: neither loss is convex, so `Fit.guaranteed` is never set. See `MassartLearner`.

    Cost
        About 20 to 100 rounds of one query family. ``epsilon`` sizes the rounds of an oracle that
        draws examples without limit. Nothing is drawn at random, so ``rng`` changes no result.
    """

    visibility: ClassVar[None] = None

    noise: str = "unknown"
    epsilon: float | None = None
    rng: Seed = None

    def __attrs_post_init__(self) -> None:
        if self.noise not in NOISE_KINDS:
            raise ValueError(f"noise={self.noise!r} must be one of {', '.join(NOISE_KINDS)}.")
        if self.epsilon is not None:
            probability(self.epsilon, "epsilon")

    def learn(self, oracle: Oracle) -> RobustFit:
        require_whole_examples(oracle, "RobustLearner")
        if not 2 <= oracle.classes <= MOST_CLASSES:
            raise ValueError(
                f"RobustLearner takes labels of 2 to {MOST_CLASSES} classes, but this oracle has "
                f"{oracle.classes}. Give it labels, or merge the rare classes."
            )
        if oracle.privacy_noise:
            return _private_fit(oracle, self.noise, self.rng)
        rounds = Rounds(oracle, self.epsilon or _DEFAULT_EPSILON)
        choice = on_all_rows(choose(rounds, self.noise))
        rule, note = calibrated(choice), _NOTES[choice.assumed]
        if rounds.frame.hole_size:
            note += " A tight cluster that contradicts the other rows was left out."
        scores = LinearClassifier(*rounds.frame.in_features(rule.class_weights))
        flips = np.eye(oracle.classes) if choice.assumed == "none" else rule.transition
        low, high = transition_interval(rounds, rule)
        classes = np.maximum(np.linalg.lstsq(flips.T, rounds.shares, rcond=None)[0], 1e-9)
        return RobustFit(
            as_hypothesis(scores),
            noise_rate=float(np.average(1 - flips.diagonal(), weights=classes)),
            status="converged" if choice.converged else "iteration limit",
            note=note,
            scores=scores,
            transition_matrix=flips,
            transition_low=np.minimum(low, flips),
            transition_high=np.maximum(high, flips),
            assumed=choice.assumed,
        )


def _private_fit(oracle: Oracle, noise: str, rng: Seed) -> RobustFit:
    """Privacy leaves no answers with which to test kinds of noise, so the fit is to flip rates.
    Each row's pull is bounded anyway, which limits what other noise can do."""
    assumed: Assumed = (
        "class-conditional" if noise in ("unknown", "class-conditional") else "uniform"
    )
    found = fit_frugally(oracle, FlipRates.of(assumed, oracle.classes), rng)
    nodes = oracle.inputs.nodes(rng=rng)
    classes = nodes.weights @ softmax(found.scores.scores(nodes.points), axis=1)
    return RobustFit(
        as_hypothesis(found.scores),
        noise_rate=float(1 - classes @ found.transition.diagonal()),
        status="converged" if found.converged else "iteration limit",
        note=f"{NOTE} The flips were taken to be {assumed}.",
        scores=found.scores,
        transition_matrix=found.transition,
        transition_low=np.zeros_like(found.transition),
        transition_high=np.ones_like(found.transition),
        assumed=assumed,
    )
