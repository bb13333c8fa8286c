"""A reference for features that are declared independent: the product of their own margins."""

from collections.abc import Sequence

import attrs
import numpy as np
from scipy.special import exprel, ndtri

from oracles.arrays import Floats
from oracles.interface.inputs.nodes import unit_points
from sqlearn.cells.one_way import one_way
from sqlearn.data.choice import Roles, among, without
from sqlearn.data.names import listed, name_key
from sqlearn.data.notes import Diagnostic, left_out
from sqlearn.data.published.tables import Axis, PublishedTable
from sqlearn.data.reference import Reference, prepare_reference
from sqlearn.data.source import DataSource
from sqlearn.data.stand_in import even_shares, in_proportion, margins

INDEPENDENT = "independent"
POINTS = 2**16
MOST_CELLS = 2**23
_END_SCORE = 2.5
"""The normal score of a closed outer end, where only that gives the bands a scale."""


def means_independent(reference: object) -> bool:
    return isinstance(reference, str) and name_key(reference) == INDEPENDENT


def independent_reference(
    sources: Sequence[DataSource],
    names: list[str],
    texts: list[str],
    tables: Sequence[PublishedTable],
    roles: Roles,
    prevalence: float | None,
) -> Reference:
    """The rows give the margins of ``names``, and the ``tables`` those of the other features.

    Sobol points pair the margins, which leaves far less correlation than shuffling does.
    ``prevalence`` is that of a case-control study's population.
    """
    counted = _counted_margins(tables, prevalence)
    size = POINTS if (len(names) + len(counted)) * POINTS <= MOST_CELLS else POINTS // 8
    columns = dict(margins(sources, names, texts, roles, size)) if names else {}
    from_rows, banded = bool(columns), []
    for axis, rows in counted:
        if among([axis.feature], columns):
            continue
        if axis.levels:
            columns[axis.feature] = in_proportion(dict(zip(axis.levels, rows, strict=True)), size)
            texts = [*texts, axis.feature]
        else:
            columns[axis.feature] = _within_bands(axis, rows, size, roles)
            banded.append(axis.feature)
    if not columns:
        raise ValueError(f"No row has a value for {listed(names)}, so there is nothing to fit.")
    places = (unit_points(len(columns), size, 0) * size).astype(np.int64).T
    paired = {name: column[at] for (name, column), at in zip(columns.items(), places, strict=True)}
    reference = prepare_reference(
        paired, categorical=among(texts, paired), codes=roles.codes, where="the data"
    )
    message = (
        "The features are taken to be independent, as declared. If they are correlated, each "
        "weight also holds some of the others' effects, and risks are off."
    )
    if banded:
        message += (
            f" Within their bands, {listed(banded)} are taken to follow a normal or skewed curve; "
            "the intervals do not allow for that guess."
        )
    unseen = left_out(without(names, columns), "since no row shows them")
    noted = reference.noting([Diagnostic("reference", (), message), *unseen])
    return attrs.evolve(noted, rows=0, is_the_data=from_rows, independent=True)


def _counted_margins(
    tables: Sequence[PublishedTable], prevalence: float | None
) -> list[tuple[Axis, Floats]]:
    """For each feature, the rows at all its levels, or in the bands that count the most rows."""
    found: dict[str, dict[Axis, Floats]] = {}
    for table in tables:
        for place, axis in enumerate(table.axes):
            rows = one_way(table.counts, place, values=True)
            alike = found.setdefault(name_key(axis.feature), {})
            alike[axis] = alike.get(axis, 0) + np.maximum(rows, 0)
    counted = []
    for alike in found.values():
        axis, rows = max(alike.items(), key=lambda pair: pair[1].sum())
        if axis.levels:
            by_level: dict[str, Floats] = {}
            for other, counts in alike.items():
                for level, pair in zip(other.levels, counts, strict=False):
                    by_level[level] = by_level.get(level, 0) + pair
            axis, rows = Axis(axis.feature, levels=by_level), np.array(list(by_level.values()))
        if prevalence is not None:
            rows = (
                rows * [1 - prevalence, prevalence] * rows.sum() / np.maximum(rows.sum(axis=0), 1)
            )
        counted.append((axis, rows.sum(axis=1) + 1e-3))
    return counted


def _within_bands(axis: Axis, rows: Floats, size: int, roles: Roles) -> Floats:
    """Quantiles that are linear in the normal score between edges, with log-normal tails."""
    ends = np.array(axis.edges)
    scores = ndtri(np.clip(np.r_[0, np.cumsum(rows)] / rows.sum(), 0, 1))
    known = np.isfinite(ends) & (np.abs(scores) < ndtri(1 - 1 / size))
    if known.sum() < 2:
        known, scores = (
            np.isfinite(ends),
            np.nan_to_num(scores, neginf=-_END_SCORE, posinf=_END_SCORE),
        )
    edges, scores = ends[known], scores[known]
    if len(edges) < 2 or scores[0] >= scores[-1]:
        if not among([axis.feature], roles.modelled):
            raise ValueError(
                f"The bands of {axis.feature!r} do not say how far its values spread, so without a "
                "reference it can have no slope. Give it a weight for each band with --banded "
                "(banded= in Python), or give its lowest and highest values as the outer ends."
            )
        edges, scores = np.r_[edges, 0.0][0] + np.arange(2.0), np.r_[scores, 0.0][0] + np.arange(2)
    wanted = ndtri(even_shares(size))
    values = np.interp(wanted, scores, edges)
    # In a log-normal curve the slope grows exponentially, and in a normal one not at all.
    spans, middles = np.diff(scores), scores[1:] / 2 + scores[:-1] / 2
    used = spans > 0
    logs, growth = np.log(np.diff(edges)[used] / spans[used]), 0.0
    if len(logs) > 1:
        growth = np.clip(np.polyfit(middles[used], logs, 1, w=np.sqrt(spans[used]))[0], -1, 1)
    for end, beyond in ((0, np.minimum), (-1, np.maximum)):
        slope = np.exp(logs[end] + growth * (scores[end] - middles[used][end]))
        further = beyond(wanted - scores[end], 0)
        values += slope * further * exprel(growth * further)
    return np.asarray(np.clip(values, ends[0], np.nextafter(ends[-1], -np.inf)))
