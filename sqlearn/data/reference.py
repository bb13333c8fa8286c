"""From a table of unlabelled rows to the input distribution that an oracle declares."""

from collections.abc import Iterable, Sequence

import attrs
import numpy as np
from numpy.typing import ArrayLike

from oracles.arrays import Bools, Floats, Ints
from oracles.distributions import Distribution, Empirical
from sqlearn.data.codes import NO_CODES, Declarations
from sqlearn.data.features import Columns, Feature, code_columns, describe_features
from sqlearn.data.gaps import fill_gaps
from sqlearn.data.names import listed
from sqlearn.data.screening import screened
from sqlearn.fitting.findings import Diagnostic

LEAST_TOGETHER = 10  # Reference rows that show both of two features.
LEAST_COMPLETE = 50
COMPLETE_A_FEATURE = 5
MOST_NEARLY_COMPLETE = 2**16  # Filling their gaps is slow, so of more a sample is taken.
UNLIKE = 3.5  # Standard errors.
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
    is_the_data: bool = False
    """Whether these are the data's own complete rows."""
    repeated: Empirical | None = None
    """If the weights are small whole numbers, the table that they stand for."""

    def noting(self, notes: Iterable[Diagnostic]) -> "Reference":
        return attrs.evolve(self, diagnostics=(*notes, *self.diagnostics))


@attrs.frozen(slots=False)
class _Filled(Empirical):
    """Values drawn to fill gaps are no evidence, so this table is worth less than its rows."""

    worth: float = attrs.field(kw_only=True)

    @property
    def effective_size(self) -> float:
        return self.worth


def prepare_reference(
    columns: Columns,
    *,
    weights: ArrayLike | None = None,
    categorical: Iterable[str] = (),
    codes: Declarations = NO_CODES,
    where: str = "the reference",
) -> Reference:
    """Each column is a feature. Gaps are filled, and rows without weight or values dropped."""
    if not columns:
        raise ValueError("There are no features to fit: the data and the reference share none.")
    rows = len(np.asarray(next(iter(columns.values()))))
    survey = np.ones(rows) if weights is None else _survey_weights(weights, rows)
    if not survey.all():
        columns = {name: np.asarray(column)[survey > 0] for name, column in columns.items()}
        survey = survey[survey > 0]
    features = describe_features(columns, categorical, survey, codes)
    points = code_columns(features, columns)
    if len(points) < 2:
        raise ValueError(f"The reference needs at least 2 rows, but has {len(points)}.")
    features = tuple(screened(f, c, where) for f, c in zip(features, points.T, strict=True))
    if not (gaps := np.isnan(points)).any():
        inputs = Empirical(points, survey)
        return Reference(features, inputs, len(points), repeated=_repeated(points, survey))
    used = ~gaps.all(axis=1)
    return _with_gaps(features, points[used], gaps[used], survey[used])


def _repeated(points: Floats, weights: Floats) -> Empirical | None:
    few = weights.max() <= MOST_REPEATS and weights.sum() * points.shape[1] <= MOST_REPEATED_CELLS
    if few and weights.max() > 1 and not (weights % 1).any():
        return Empirical(np.repeat(points, weights.astype(np.int64), axis=0))
    return None


def _survey_weights(weights: ArrayLike, rows: int) -> Floats:
    if np.shape(weights) != (rows,):
        raise ValueError(
            f"The reference weights have shape {np.shape(weights)}, but the reference has "
            f"{rows:,} rows. Give one weight a row."
        )
    values = Feature("the reference weight").code(weights)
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
    if not gaps.any():
        return Reference(features, Empirical(points, weights), len(points))
    copies = int(np.clip(FILLED_ROWS // len(points), 1, MOST_COPIES))
    shares = np.tile(unfilled.weights, copies) / copies
    filled = fill_gaps(features, np.tile(points, (copies, 1)), shares, np.random.default_rng(0))
    worth = max(unfilled.effective_size * together.mean() / len(points), 1)
    names = tuple(features[column].name for column in np.flatnonzero(gaps.any(axis=0)))
    message = (
        f"{gaps.any(axis=1).sum():,} of the reference's {len(points):,} rows have gaps, in "
        f"{listed(names)}. They were filled from each row's other values."
    )
    diagnostics = (Diagnostic("reference", names, message),)
    return Reference(features, _Filled(filled, shares, worth=worth), len(points), diagnostics)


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


def complete_rows(
    columns: Columns,
    *,
    total_rows: int | None = None,
    nearly_complete: Columns | None = None,
    categorical: Sequence[str] = (),
    codes: Declarations = NO_CODES,
) -> Reference:
    """Let the data's own complete rows, labelled or not, stand in for a reference.

    If they are unlike the rows with a few gaps, as when one site skips a test, they would
    misdescribe the population. Then every row that shows most features is used, with gaps filled.
    A feature that no row shows is held constant, so that it makes no row incomplete.

    If ``columns`` holds only a part of the data, ``total_rows`` is their size, and
    ``nearly_complete`` is a sample of the rows that show most features.
    """
    columns = {name: codes.for_column(name).apply(column) for name, column in columns.items()}
    features = describe_features(columns, categorical)
    gaps = np.isnan(code_columns(features, columns))
    never = np.asarray(gaps.all(axis=0))
    complete = ~gaps[:, ~never].any(axis=1) & ~never.all()
    rows, total = int(complete.sum()), total_rows or len(gaps)
    needed = max(LEAST_COMPLETE, COMPLETE_A_FEATURE * len(columns))
    if rows < min(needed, total / 2) or rows == 0:
        raise ValueError(
            f"A reference is needed: only {rows:,} of the {total:,} rows are complete, and "
            f"{needed:,} would be needed to stand in for one. Fragments say nothing of how "
            "features vary together. Give a table of unlabelled rows from the same population "
            "with --reference FILE (reference= in Python)."
        )
    categories = [feature.name for feature in features if feature.levels]
    chosen = _rows_of(columns, np.flatnonzero(complete))
    if nearly_complete is None:
        most = np.flatnonzero(show_most(~gaps[:, ~never].T) & ~complete.all())
        sample = np.random.default_rng(0).permutation(most)[:MOST_NEARLY_COMPLETE]
        nearly_complete = _rows_of(columns, np.sort(sample))
    kind = "complete rows of the data"
    if _complete_rows_are_unlike(nearly_complete, categories):
        chosen, kind = nearly_complete, "rows of the data that show most features"
    rows = len(np.asarray(next(iter(chosen.values()))))
    constant = {name: np.zeros(rows) for name, absent in zip(columns, never, strict=True) if absent}
    reference = prepare_reference(
        {**chosen, **constant}, categorical=categories, codes=codes, where="the data"
    )
    message = f"No reference was given, so {rows:,} {kind} stand in for one."
    return attrs.evolve(reference.noting([Diagnostic("reference", (), message)]), is_the_data=True)


def show_most(shown: Bools) -> Bools:
    """Which rows show over half of the features, given [feature, row] flags."""
    return np.asarray(2 * shown.sum(axis=0) > len(shown))


def _rows_of(columns: Columns, rows: Ints) -> Columns:
    return {name: np.asarray(column)[rows] for name, column in columns.items()}


def _complete_rows_are_unlike(columns: Columns, categorical: Sequence[str]) -> bool:
    """Whether they lack a level of the other rows, or differ in a mean or a level's share."""
    features = describe_features(columns, categorical)
    points = code_columns(features, columns)
    gaps = np.isnan(points)
    complete = np.asarray(~gaps[:, ~gaps.all(axis=0)].any(axis=1))
    for feature, column, hidden in zip(features, points.T, gaps.T, strict=True):
        values, ours = column[~hidden, None], complete[~hidden]
        if ours.all() or not ours.any():
            continue
        if feature.levels:
            values = values == np.arange(len(feature.levels))
            if not values[ours].any(axis=0).all():
                return True
        error = values.std(axis=0) * np.sqrt(1 / ours.sum() + 1 / (~ours).sum())
        difference = values[ours].mean(axis=0) - values[~ours].mean(axis=0)
        if values.min() < values.max() and (np.abs(difference) > UNLIKE * error).any():
            return True
    return False
