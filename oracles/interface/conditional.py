"""The mean of a function among the examples that meet a condition."""

import attrs
import numpy as np

from oracles.arrays import Floats, Ints
from oracles.interface.answers import Answer
from oracles.interface.oracle import Oracle
from oracles.interface.queries import Query, QueryFunction, Term

_MOST_ROUNDS = 6
_NARROWING = 4


def conditional_mean(oracle: Oracle, query: Query, given: QueryFunction) -> Answer:
    """The mean of ``query`` where ``given(x, y)`` holds, with the tolerance that was reached.

    ``given`` sees the query's focus. A rare condition needs finer answers, so an oracle that can
    refine is asked until the query's tolerance is reached; a budget is asked once.

    Proof
        Scale the function to f in [-1, 1], and let a = E[f; given] and b = P(given) be answered
        as A and B, within s and t. The mean m = a / b has A - m B = (A - a) - m (B - b), so
        A / B is within (s + t) / B of it.
    """
    [term] = query.terms(oracle.dimension)
    condition = Term(given, term.focus, (0.0, 1.0))
    middle, half = (term.bounds[0] + term.bounds[1]) / 2, (term.bounds[1] - term.bounds[0]) / 2

    def joint(x: Floats, y: Ints) -> Floats:
        return np.asarray((((term(x, y) - middle) / half).T * condition(x, y)).T)

    plain = Query(joint, query.focus, bounds=(-1, 1), gaps=query.gaps)
    queries = [plain, attrs.evolve(plain, function=condition, bounds=(0, 1))]
    wanted = query.tolerance and query.tolerance / term.width
    aim, samples = wanted if oracle.can_refine else None, 0
    for _ in range(_MOST_ROUNDS):
        answers = oracle.ask([attrs.evolve(q, tolerance=aim) for q in queries], strict=False)
        both, event = answers
        chance, samples = max(event.value, 1e-300), samples + answers.samples
        scaled = np.clip(both.value, -chance, chance) / chance
        error = np.minimum(both.tolerances + event.tolerance, chance * (1 + abs(scaled))) / chance
        reached = max(both.tolerance, event.tolerance)
        if not (aim and wanted) or error.max() <= 2 * wanted or reached > aim:
            break
        aim = max(wanted * (chance - event.tolerance), 0) or aim / _NARROWING
    return Answer(middle + half * scaled, half * error, samples)
