"""From a table of unlabelled rows to the input distribution that an oracle declares."""

from collections.abc import Iterable, Sequence

import attrs
import numpy as np
from numpy.typing import ArrayLike

from oracles.arrays import Bools, Floats
from oracles.distributions import Distribution, Empirical
from sqlearn.data.codes import NO_CODES, Declarations
from sqlearn.data.features import Columns, Feature, code_columns, describe_features
from sqlearn.data.gaps import fill_gaps
from sqlearn.data.names import is_missing, listed
from sqlearn.data.notes import Diagnostic
from sqlearn.data.screening import screened

LEAST_TOGETHER = 10  # Reference rows that show both of two features.
FILLED_ROWS = 4000  # A smaller reference is filled several times over, to average out the draws.
MOST_COPIES = 8
MOST_REPEATS = 20  # Under a mixture component's least size, so that no component is one row.
MOST_REPEATED_CELLS = 10**7


@attrs.frozen(eq=False)
class Reference:
    features: tuple[Feature, ...]
    inputs: Distribution
    rows: int
    diagnostics: tuple[Diagnostic, ...] = ()
    repeated: Empirical | None = None
    """If the weights are small whole numbers, the table that they stand for."""
    is_the_data: bool = False
    """Whether these are the data's own complete rows."""
    independent: bool = False
    """Whether it is made up from the data's margins, on the user's word that they suffice."""

    def noting(self, notes: Iterable[Diagnostic]) -> "Reference":
        return attrs.evolve(self, diagnostics=(*notes, *self.diagnostics))


@attrs.frozen(slots=False)
class _ReferenceRows(Empirical):
    size: float | None = attrs.field(default=None, kw_only=True)
    """Values drawn to fill gaps are no evidence, so such a table is worth less than its rows."""
    _edges: dict[tuple[int, int], Floats] = attrs.field(factory=dict, init=False, eq=False)

    @property
    def effective_size(self) -> float:
        return self.size or super().effective_size

    def quantile_edges(self, coordinate: int, cells: int) -> Floats:
        """Kept, since the first pass and the learner ask for the same ones."""
        if (coordinate, cells) not in self._edges:
            self._edges[coordinate, cells] = super().quantile_edges(coordinate, cells)
        return self._edges[coordinate, cells]


def prepare_reference(
    columns: Columns,
    *,
    weights: ArrayLike | None = None,
    categorical: Iterable[str] = (),
    codes: Declarations = NO_CODES,
    where: str = "the reference",
) -> Reference:
    """Each column is a feature. Gaps are filled, and rows without weight or values dropped.

    Without gaps, whole-number weights give the coefficients of repeated rows, with wider intervals
    since they lower the effective size. Up to `MOST_REPEATS` and `MOST_REPEATED_CELLS`, they also
    give the same probabilities for incomplete rows.
    """
    rows = len(np.asarray(next(iter(columns.values()))))
    survey = np.ones(rows) if weights is None else _survey_weights(weights, columns, rows)
    if not survey.all():
        columns = {name: np.asarray(column)[survey > 0] for name, column in columns.items()}
        survey = survey[survey > 0]
    features = describe_features(columns, categorical, survey, codes)
    points = code_columns(features, columns)
    if len(points) < 2:
        raise ValueError(f"The reference needs at least 2 rows, but has {len(points)}.")
    features = tuple(screened(f, c, where) for f, c in zip(features, points.T, strict=True))
    if (gaps := np.isnan(points)).any():
        used = ~gaps.all(axis=1)
        points, gaps, survey = points[used], gaps[used], survey[used]
    if len(points) and not gaps.any():
        inputs = _ReferenceRows(points, survey)
        return Reference(features, inputs, len(points), repeated=_repeated(points, survey))
    return _with_gaps(features, points, gaps, survey)


def _repeated(points: Floats, weights: Floats) -> Empirical | None:
    few = weights.max() <= MOST_REPEATS and weights.sum() * points.shape[1] <= MOST_REPEATED_CELLS
    if few and weights.max() > 1 and not (weights % 1).any():
        return Empirical(np.repeat(points, weights.astype(np.int64), axis=0))
    return None


def _survey_weights(weights: ArrayLike, columns: Columns, rows: int) -> Floats:
    if np.shape(weights) != (rows,):
        raise ValueError(
            f"The reference weights have shape {np.shape(weights)}, but the reference has "
            f"{rows:,} rows. Give one weight a row."
        )
    values = Feature("the reference weight").code(weights).copy()
    for row in np.flatnonzero(np.isnan(values)):  # Spreadsheets leave rows of bare separators.
        if all(is_missing(np.asarray(column)[row]) for column in columns.values()):
            values[row] = 0
    if (bad := np.flatnonzero(~(values >= 0))).size:
        fault = "missing" if np.isnan(values[bad[0]]) else f"negative ({values[bad[0]]:g})"
        raise ValueError(
            f"The weight of reference row {bad[0] + 1:,} is {fault}. Every row needs a survey "
            f"weight of at least 0; correct or drop the {len(bad):,} without one."
        )
    if not values.any():
        raise ValueError("Every reference weight is 0. At least two rows need a positive weight.")
    return values


def _with_gaps(
    features: tuple[Feature, ...], points: Floats, gaps: Bools, weights: Floats
) -> Reference:
    shown = (~gaps).astype(np.float64)
    together = shown.T @ shown
    _require_overlap(features, together, len(points))
    unfilled = Empirical(shown, weights)
    copies = int(np.clip(FILLED_ROWS // len(points), 1, MOST_COPIES))
    shares = np.tile(unfilled.weights, copies) / copies
    filled = fill_gaps(features, np.tile(points, (copies, 1)), shares, np.random.default_rng(0))
    size = max(unfilled.effective_size * together.mean() / len(points), 1)
    names = tuple(features[column].name for column in np.flatnonzero(gaps.any(axis=0)))
    message = (
        f"{gaps.any(axis=1).sum():,} of the reference's {len(points):,} rows have gaps, in "
        f"{listed(names)}. They were filled from each row's other values."
    )
    diagnostics = (Diagnostic("reference", names, message),)
    return Reference(features, _ReferenceRows(filled, shares, size=size), len(points), diagnostics)


def _require_overlap(features: Sequence[Feature], together: Floats, rows: int) -> None:
    if empty := [f.name for f, seen in zip(features, np.diag(together), strict=True) if not seen]:
        raise ValueError(
            f"The reference has no values for {listed(empty)}. Leave out what it does not "
            "measure, or use another reference."
        )
    first, second = divmod(int(together.argmin()), len(features))
    if together[first, second] < min(LEAST_TOGETHER, rows / 2):
        names = dict.fromkeys([features[first].name, features[second].name])
        raise ValueError(
            f"Only {together[first, second]:.0f} rows of the reference show "
            f"{' together with '.join(map(repr, names))}, and {LEAST_TOGETHER} are needed. The "
            "reference must show how features vary together; use one with more complete rows."
        )
