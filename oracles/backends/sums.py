"""Sums over rows that add across blocks, files and machines, and the answer that they give."""

import math
from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from oracles.arrays import Floats
from oracles.backends.blocks import Block
from oracles.interface import Answer, Outer, Term
from oracles.interface.concentration import bernstein_deviation, entry_delta, hoeffding_deviation
from oracles.interface.inputs.nodes import rows_at_once

COVARIED_ENTRIES = 24
"""Up to this many, an answer has its whole covariance. Past it, that would cost more than the
function does."""
_SCRATCH = 24
"""Values a row that making an `Outer` is taken to need, beside its factors."""


@attrs.frozen(eq=False)
class Sums:
    """The average of some terms' means, as a weighted mean of one independent part for each row.

    A row adds to each term that it shows, in inverse proportion to the rows showing that term.
    Which rows show what is independent of their values, so those weights count as fixed. Values
    are measured from `origin`, so that a term which a row does not show adds a value in range.
    """

    total: Any = 0.0
    squares: Any = 0.0
    """Of each entry of the parts, or an upper bound."""
    products: Any = 0.0
    """Of each two entries, where those are few."""
    rows: float = 0.0
    weight: float = 0.0
    squared_weight: float = 0.0
    heaviest: float = 0.0

    def __add__(self, other: "Sums") -> "Sums":
        return Sums(
            self.total + other.total,
            self.squares + other.squares,
            self.products + other.products,
            self.rows + other.rows,
            self.weight + other.weight,
            self.squared_weight + other.squared_weight,
            max(self.heaviest, other.heaviest),
        )

    def answer(self, term: Term, samples: int, delta: float, log_choices: float = 0) -> Answer:
        """``term`` is any of those summed. With ``delta``, some entry misses its tolerance."""
        mean, width = np.asarray(self.total / self.weight), term.bounds[1] - term.bounds[0]
        each, effective = entry_delta(delta, mean.size), self.weight**2 / self.squared_weight
        scale = self.rows / self.weight  # Makes the mean a plain average of the parts.
        variance = np.maximum(scale * self.squares / self.weight - mean**2, 0)
        widest = width * scale * self.heaviest
        tolerance = np.minimum(
            hoeffding_deviation(width, effective, each, log_choices),
            bernstein_deviation(variance, widest, self.rows, each, log_choices),
        )
        spread = variance.ravel()
        if np.ndim(self.products):
            spread = scale * self.products / self.weight - np.outer(mean, mean)
        return Answer(
            mean + origin(term),
            tolerance,
            samples,
            effective_size=effective,
            sampling=spread / (self.rows - 1) if self.rows > 1 else None,
        )


def origin(term: Term) -> Any:
    low, high = term.bounds
    return np.clip(0.0, low, high) if isinstance(low, np.ndarray) else min(max(0.0, low), high)


def sum_terms(terms: Sequence[Term], weights: Sequence[float], block: Block) -> Sums:
    """A few rows at a time, so that the values stay in cache."""
    sums, start, entries = Sums(), 0, None
    while start < len(block):
        part = block[start : (start := start + rows_at_once(entries))]
        values, row_weights, repeats = _parts(terms, weights, part)
        if values is not None:
            sums += _sums(values, row_weights, repeats)
            shape = values.shape[1:]
            held = sum(shape) + _SCRATCH if isinstance(values, Outer) else math.prod(shape)
            entries = max(held, len(terms[0].focus), 1)
    return sums


def _parts(
    terms: Sequence[Term], weights: Sequence[float], block: Block
) -> tuple[Floats | Outer | None, Floats, Floats | None]:
    """Each row's part, its weight, and how many examples it stands for."""
    start = origin(terms[0])
    if len(terms) == 1:
        shown = block.seen_by(terms[0])
        values = terms[0].values(shown.x, shown.y) if len(shown.y) else None
        if values is not None and np.count_nonzero(start):
            values = np.asarray(values) - start
        return values, np.ones(len(shown.y)), shown.weights
    parts, row_weights = None, np.zeros(len(block))
    for term, weight in zip(terms, weights, strict=True):
        if len((shown := block.seen_by(term)).y):
            values = term(shown.x, shown.y) - start
            values *= weight
            row_weights[shown.places] += weight
            if parts is None and len(values) == len(block):
                parts = values
            else:
                parts = np.zeros((len(block), *values.shape[1:])) if parts is None else parts
                parts[shown.places] += values
    return parts, row_weights, block.weights


def _fourth_powers(values: Floats, repeats: Floats | None) -> Floats:
    """Summed down each column."""
    seconds = np.square(values).T
    return np.asarray(np.vecdot(seconds, seconds if repeats is None else seconds * repeats))


def _sums(values: Floats | Outer, weights: Floats, repeats: Floats | None) -> Sums:
    counts = np.ones(len(weights)) if repeats is None else repeats
    products: Any = 0.0
    if isinstance(values, Outer):
        left = values.left if repeats is None else values.left * repeats[:, None]
        total = left.T @ values.right
        # Cauchy and Schwarz spare a second matrix product.
        fourths = values.of_factors(lambda each: _fourth_powers(each, repeats))
        squares = np.outer(*map(np.sqrt, fourths))
    else:
        flat = values.reshape(len(values), -1)
        repeated = flat if repeats is None else flat * repeats[:, None]
        total = (counts @ flat).reshape(values.shape[1:])
        if flat.shape[1] <= COVARIED_ENTRIES:
            products = repeated.T @ flat
            squares = products.diagonal().reshape(total.shape)
        else:
            squares = np.einsum("ri,ri->i", repeated, flat).reshape(total.shape)
    rows, weight, squared = (float(counts @ w) for w in (weights > 0, weights, weights**2))
    return Sums(total, squares, products, rows, weight, squared, float(weights.max()))
