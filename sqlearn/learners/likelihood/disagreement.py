"""Do several sources show the same effects?"""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.special import chdtrc

from oracles.arrays import Floats
from oracles.distributions import Distribution, Nodes
from oracles.interface import Partition
from sqlearn.cells.averages import CellAverages
from sqlearn.cells.bases import LinearBasis
from sqlearn.cells.score import Effect
from sqlearn.cells.thinning import SAMPLE_ROWS, thinned_nodes
from sqlearn.geometry.whitening import whitening
from sqlearn.learners.likelihood.result import Disagreement, LikelihoodFit, TableFit
from sqlearn.learners.likelihood.tables import CellTables

_LEAST_INFORMATION = 1.0
"""With less, a direction's score is far from normal."""


def disagreements(
    fit: LikelihoodFit, inputs: Distribution, counted: CellTables
) -> Iterator[Disagreement]:
    """Cochran's Q for each feature that two sources show, in its score form.

    Each source's label rates are regressed on the feature, with the fitted log odds as an offset
    and an intercept of its own. Q compares those slopes with their common value, so a misfit that
    all sources share, such as the reference's, does not count.
    """
    few = thinned_nodes(inputs.nodes(), SAMPLE_ROWS)
    # Added noise makes a table worth fewer rows than it counts.
    worth = dict(
        zip(zip(counted.sources, counted.partitions, strict=True), counted.sizes, strict=True)
    )
    for c, effect in enumerate(fit.score.effects):
        tables = sorted((t for t in fit.tables if c in t.focus), key=lambda t: t.size or 0)
        largest = {table.source: table for table in tables}  # A source's others may share its rows.
        if len(largest) < 2 or effect.status != "fitted":
            continue
        columns, each = _columns(effect, few, c), []
        for table in largest.values():
            partition = Partition(table.focus, table.edges)
            means = CellAverages.of(few.points, few.weights, [partition]).means(columns, np.nan)
            each.append(_score(table, worth.get((table.source, partition), 0), means))
        own = np.sum([_tested(score, information) for score, information in each], axis=0)
        common = _tested(*(np.sum(parts, axis=0) for parts in zip(*each, strict=True)))
        statistic, freedom = max(own[0] - common[0], 0), round(own[1] - common[1])
        if freedom > 0:
            p_value = float(chdtrc(freedom, statistic))
            yield Disagreement(c, len(largest), float(statistic), freedom, p_value)


def _columns(effect: Effect, nodes: Nodes, c: int) -> Floats:
    values = nodes.points[:, c]
    if effect.kind in ("linear", "smooth"):
        line = LinearBasis.of(values, nodes.weights)
        return line.columns(line.trimmed(values))
    return np.asarray(np.eye(len(effect.weights))[np.searchsorted(effect.edges, values, "right")])


def _score(table: TableFit, rows: float, columns: Floats) -> Sequence[Floats]:
    """The score and the information of the columns' weights, with the intercept left free."""
    observed, fitted = np.array([table.observed, table.fitted], dtype=np.float64)
    used = np.isfinite(observed + fitted + columns[:, 0])
    totals, fitted, columns = rows * np.array(table.shares)[used], fitted[used], columns[used]
    variances = totals * fitted * (1 - fitted)
    centred = columns - variances @ columns / max(variances.sum(), 1e-300)
    return totals * (observed[used] - fitted) @ centred, (centred.T * variances) @ centred


def _tested(score: Floats, information: Floats) -> tuple[float, int]:
    """A chi-squared statistic and its degrees of freedom."""
    standard = score @ whitening(information, _LEAST_INFORMATION)
    return float(standard @ standard), len(standard)
