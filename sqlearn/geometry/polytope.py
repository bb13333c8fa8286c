"""The polytope of Vaidya's method: its volumetric barrier, leverage scores and centre."""

import math

import numpy as np
import scipy  # It loads `linalg` on first use, which most commands are spared.

from oracles.arrays import Floats
from sqlearn.geometry.products import product, upper_gram

DROP_BELOW = 0.04
"""Anstreicher's threshold. Leverage scores sum to n, so at most 25 n + 1 rows are ever kept."""
CENTRED = 0.1
"""The squared Newton decrement at which one last step is close enough to the centre."""
CENTRED_PER_DIMENSION = 0.01
"""In many dimensions the decrement is spread over as many directions, so more is allowed."""
MAX_NEWTON_STEPS = 50
REACH = 0.6
"""The largest share of any slack that one move may use up."""
NEW_SLACK = 0.7
"""About where the centre settles inside a new cut, in local radii."""
DIMENSIONS_PER_CUT = 12
"""A cut changes one direction of n, so up to n over this many share one recentring."""
CROWDED = 8.0
"""Recentre at once when the point has come this close to a face, in inverse local radii."""
LAPACK_BLOCK = 63
"""Larger factorisations would wake SciPy's BLAS threads, which then fight NumPy's for the cores."""


class SearchRegion:
    """``{point + basis @ v : rows @ v >= -1}``, at first the cube [-1, 1]^n.

    Rows are stored in a frame that follows the polytope: every slack is 1, and the barrier's
    matrix H is close to the identity. So a Cholesky factor stays accurate however thin the
    polytope gets, where the textbook coordinates would need a slower QR factorisation.
    """

    leverage: Floats
    _metric: Floats
    _centred_metric: Floats

    def __init__(self, dimension: int) -> None:
        self.point: Floats = np.zeros(dimension)
        self.basis: Floats = np.eye(dimension)
        self.rows: Floats = np.vstack([self.basis, -self.basis])
        self._cuts_a_centring = dimension // DIMENSIONS_PER_CUT
        self.barrier = 0.0
        """F = ln det(H) / 2 in the caller's coordinates, as of the last Newton step."""
        self.recentre()

    def recentre(self, decrement: float | None = None) -> None:
        """Take damped Newton steps towards the minimiser of the volumetric barrier."""
        self._cuts_since_centred = 0
        decrement = decrement or max(CENTRED, CENTRED_PER_DIMENSION * len(self.point))
        for _ in range(MAX_NEWTON_STEPS):
            if self._newton_step() < decrement:
                return
        raise FloatingPointError("The volumetric centre was not reached.")

    @property
    def off_centre(self) -> bool:
        """Whether recentring is due. It costs O(n^3), where a cut costs O(n^2)."""
        if self._cuts_since_centred >= self._cuts_a_centring:
            return True
        return bool(np.vecdot(self.rows, self.rows).max() > CROWDED**2)

    def log_volume_bound(self) -> float:
        """An upper bound on ln(volume) that holds however inexact the centring was.

        The rows are in isotropic position with the leverage scores as weights, and the positive
        multipliers ``leverage * balance`` sum them to zero. The bound is then the geometric
        Brascamp-Lieb inequality for the functions exp(-balance * slack).
        """
        balance = 1 - (3 - 2 * self.leverage) * self._slack_changes
        if balance.min() <= 0:
            return math.inf
        terms = balance - np.log(balance * np.sqrt(self.leverage))
        return float(self.leverage @ terms) - self.barrier

    def drop_weakest(self) -> None:
        """Delete the row of least leverage, if it hardly shapes the polytope."""
        weakest = self.leverage.argmin()
        if self.leverage[weakest] < DROP_BELOW:
            self.rows[weakest], self.leverage[weakest] = self.rows[-1], self.leverage[-1]
            self.rows, self.leverage = self.rows[:-1], self.leverage[:-1]

    def cut(self, row: Floats, depth: float) -> None:
        """Keep ``row @ v >= depth`` for a unit ``row`` of this frame, and step inside.

        A cut too deep to step past is moved back, which only keeps more of the polytope.
        """
        along = row @ self._metric
        direction, narrowing = self._metric @ along / (squared := along @ along), 1.0
        if self._cuts_since_centred:  # They have narrowed the polytope along this row by so much.
            narrowing = math.sqrt(squared) / float(np.linalg.norm(row @ self._centred_metric))
        changes = self.rows @ direction
        room = REACH / max(-changes.min(), REACH / len(self.rows))
        slack = min(NEW_SLACK * narrowing, room)
        distance = min(max(depth + slack, 0.0), room)
        self._move(distance * direction, distance * changes)
        slack = max(slack, distance - depth)
        self.rows = np.concatenate([self.rows, row[None] / slack])
        self._cuts_since_centred += 1
        if self._cuts_since_centred < self._cuts_a_centring:
            # Sherman and Morrison's update for the new row serves until the next Newton step.
            kept = 1 / math.sqrt(1 + squared / slack**2)
            self._metric = self._metric - np.outer((1 - kept) * direction, along)
            self.leverage = np.append(self.leverage, 1)

    def _newton_step(self) -> float:
        self._normalise()
        rows, leverage = self.rows, self.leverage
        descent = leverage @ rows
        # The Hessian is rows.T (3 diag(leverage) - 2 P * P) rows. Keeping only the diagonal of
        # P * P stays within a factor 3 of it, and avoids a matrix with an entry for each pair.
        scaled = rows * np.sqrt(leverage * (3 - 2 * leverage))[:, None]
        self._metric = self._centred_metric = _inverse_factor(upper_gram(scaled))
        step = self._metric @ (descent @ self._metric)
        self._slack_changes = changes = rows @ step
        length = REACH / max(-changes.min(), REACH)
        self._move(length * step, length * changes)
        return float(descent @ step)

    def _normalise(self) -> None:
        """Change frame so that H is the identity; a row's leverage is then its squared length."""
        change = _inverse_factor(upper_gram(self.rows))
        self.barrier -= float(np.log(change.diagonal()).sum())
        self.rows = product(self.rows, change, upper=True)
        self.basis = product(self.basis, change, upper=True)
        self.leverage = np.vecdot(self.rows, self.rows)

    def _move(self, step: Floats, slack_changes: Floats) -> None:
        self.point = self.point + self.basis @ step
        self.rows *= (1 / (1 + slack_changes))[:, None]


def _inverse_factor(matrix: Floats) -> Floats:
    """The upper triangular W with ``W.T @ matrix @ W = I``: the inverse of a Cholesky factor.

    Only the upper triangle of ``matrix`` is read.
    """
    if len(matrix) <= LAPACK_BLOCK:
        # LAPACK directly: at these sizes the wrappers' checks cost more than the factorisation.
        factor, failed = scipy.linalg.lapack.dpotrf(matrix)
        if failed:
            raise FloatingPointError("The polytope is flat to within rounding.")
        return np.asarray(scipy.linalg.lapack.dtrtri(factor, overwrite_c=True)[0])
    half, result = len(matrix) // 2, np.zeros_like(matrix)
    result[:half, :half] = first = _inverse_factor(matrix[:half, :half])
    coupling = product(first.T, matrix[:half, half:])
    result[half:, half:] = second = _inverse_factor(matrix[half:, half:] - upper_gram(coupling))
    result[:half, half:] = product(product(-first, coupling), second)
    return result
