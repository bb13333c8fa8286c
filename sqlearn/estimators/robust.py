"""The scikit-learn front for whole rows with noisy labels."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.validation import check_is_fitted

from oracles.arrays import Floats
from sqlearn.data.codes import CodeOption
from sqlearn.data.frames import Selection, is_named
from sqlearn.data.labels import code_labels
from sqlearn.data.memory import ArraySource
from sqlearn.estimators.base import TableClassifier
from sqlearn.estimators.inputs import label_column, relative_weights
from sqlearn.fitting.analysis import analyse
from sqlearn.fitting.class_model import ClassModel
from sqlearn.fitting.findings import ClassFindings
from sqlearn.fitting.options import Options
from sqlearn.fitting.robust import other_classes


class RobustClassifier(TableClassifier):
    """A linear classifier of the true class, from rows whose labels may be wrong.

    Rows may have gaps. If three quarters of each class are complete, only those rows are fitted.
    Otherwise each gap is filled from the row's other values, with a warning. Predictions average
    over a row's gaps, under a Gaussian that is fitted to the rows.

    Parameters
    ----------
    noise : "unknown", "uniform", "class-conditional", "massart" or "malicious"
        How labels go wrong. By default the learner chooses.
    categorical : column names or positions, default None
        Features with one weight a level. Text and pandas categories need not be named.
    missing : values, or a mapping from column names to values, default None
        Codes, such as -999, that stand for a gap.
    not_missing : as ``missing``, default None
        Far values that are no codes, and levels such as "NA" that are no gaps.
    random_state : int, RandomState or None, default 0

    Attributes
    ----------
    classes_, n_features_in_, feature_names_in_
        As in scikit-learn.
    coef_, intercept_, coef_names_
        As in ``LogisticRegression``, with a weight for each number and each level but the first.
    transition_matrix_, transition_low_, transition_high_
        P(observed label | true class), with a row for each true class, and 95% intervals.
    noise_ : str
        The kind of noise that the fit went by.
    findings_ : ClassFindings
        Prints as a summary.
    model_ : ClassModel
        All that prediction needs.
    fit_ : RobustFit
        What the learner returned.
    """

    def __init__(
        self,
        noise: str = "unknown",
        *,
        categorical: Selection = None,
        missing: CodeOption = None,
        not_missing: CodeOption = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.noise = noise
        self.categorical = categorical
        self.missing = missing
        self.not_missing = not_missing
        self.random_state = random_state

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Rows without a label are left out. Only the ratios of the weights matter."""
        options = Options(noise=self.noise, whole_rows=True, seed=self._seed())
        dataset = self._dataset(X, y)
        [source] = dataset.rows
        assert isinstance(source, ArraySource)
        if sample_weight is not None:
            dataset = dataset.weighted(relative_weights(sample_weight, source))
        analysis = analyse(dataset, options)
        model, findings = analysis.model, analysis.findings
        assert isinstance(model, ClassModel)
        assert isinstance(findings, ClassFindings)
        self._remember(source.names, findings.diagnostics, named=is_named(X))
        self.model_, self.findings_, self.fit_ = model, findings, analysis.fit
        self.noise_ = findings.assumed
        self._keep_classes(findings.transitions)
        weights = np.array(findings.weights)[self._order]
        weights = weights if len(weights) > 2 else np.diff(weights, axis=0)
        self.coef_, self.intercept_ = weights[:, :-1], weights[:, -1]
        self._keep_names(findings.terms)
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        chosen = self._scores(X).argmax(axis=1)
        return np.asarray(self.classes_[chosen])

    def predict_proba(self, X: Any) -> Floats:
        """The chance that each of ``classes_`` is the true one."""
        coded = self._rows(X)
        return self.model_.probabilities(coded)[:, self._order]

    def decision_function(self, X: Any) -> Floats:
        """Scores whose softmax is `predict_proba`; of two classes, the second's log odds."""
        scores = self._scores(X)
        return scores if scores.shape[1] > 2 else scores[:, 1] - scores[:, 0]

    def label_issues(self, X: Any, y: ArrayLike) -> Floats:
        """The chance that each label is wrong, or NaN where there is none."""
        x = self._rows(X)
        labels = code_labels(self.model_.classes, label_column(y, len(x)))
        chances = other_classes(self.model_, x, np.nan_to_num(labels).astype(np.int64))
        return np.where(np.isnan(labels), np.nan, chances.sum(axis=1))

    def _scores(self, X: Any) -> Floats:
        coded = self._rows(X)
        return self.model_.scores(coded)[:, self._order]

    def _rows(self, X: Any) -> Floats:
        check_is_fitted(self)
        features = self.model_.features
        return self._coded(X, features, {i for i, f in enumerate(features) if not f.levels})
