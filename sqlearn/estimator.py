"""The scikit-learn front."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar, Self, TypeAlias

import attrs
import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_array, check_random_state, column_or_1d
from sklearn.utils.validation import check_is_fitted

from oracles.arrays import Floats
from oracles.distributions import Distribution
from sqlearn.analysis.features import Feature, code_columns, holds_text
from sqlearn.analysis.frames import (
    Selection,
    as_records,
    code_by_position,
    declared_categories,
    frame_columns,
    is_frame,
    is_named,
    plain_column,
    select_names,
)
from sqlearn.analysis.labels import Labels, find_labels
from sqlearn.analysis.learning import NamedMismatch
from sqlearn.analysis.model import Model
from sqlearn.analysis.names import listed, match_columns
from sqlearn.analysis.options import Options
from sqlearn.analysis.pipeline import Analysis, analyse_published, analyse_rows
from sqlearn.analysis.published import named_features
from sqlearn.analysis.reference import Reference, complete_rows, prepare_reference
from sqlearn.learners.fit import Learner

NamedColumns: TypeAlias = dict[str, NDArray[Any]]

PIPELINE_ADVICE = (
    " If a Pipeline transforms X first, the reference needs the same steps: build it with "
    'Pipeline(..., transform_input=["reference"]) and pass reference= to its fit.'
)


class FragmentClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A binary classifier from labelled rows that each show a few features, or from counts.

    Parameters
    ----------
    reference : frame, array or Distribution, default None
        Unlabelled rows from the same population. Two frames are matched by column name, and
        anything else by position. None uses the complete rows of ``X``, labelled or not.
    reference_weight : column name or array, default None
        Survey weights for the reference's rows.
    learner : statistical-query learner, default None
        None is `LikelihoodLearner`.
    categorical, banded, matched : column names or positions, default None
        Features with one weight a level; with one weight a band; and matched by design. Text
        and pandas categories are categorical without being named.
    case_control : bool, default False
        Whether the two classes were sampled separately. It needs ``prevalence``.
    prevalence : float, default None
        The population's share of positives.
    noise_rate : float, default None
        The chance that a label is flipped. None fits it.
    positive : label, default None
        The event that odds ratios and ``prevalence`` are about. By default it is yes, true,
        case or the like, and otherwise the greater label.
    bound_error : bool, default False
        Whether to compute ``error_bound_``, which takes another pass over the data.
    random_state : int, RandomState or None, default 0

    Attributes
    ----------
    classes_, n_features_in_, feature_names_in_
        As in scikit-learn.
    coef_, intercept_, coef_names_
        The log odds of ``classes_[1]``: one weight for each number, level and band.
    noise_rate_ : float
    error_bound_ : float or None
    findings_ : Findings
        Weights and odds ratios with intervals, fitted rates and diagnostics, by feature name.
    model_ : Model
        All that prediction needs.
    fit_ : Fit
        What the learner returned.
    """

    __metadata_request__fit: ClassVar[dict[str, bool]] = {"reference": True}

    def __init__(
        self,
        reference: Any = None,
        *,
        reference_weight: str | ArrayLike | None = None,
        learner: Learner | None = None,
        categorical: Selection = None,
        banded: Selection = None,
        matched: Selection = None,
        case_control: bool = False,
        prevalence: float | None = None,
        noise_rate: float | None = None,
        positive: object = None,
        bound_error: bool = False,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.reference = reference
        self.reference_weight = reference_weight
        self.learner = learner
        self.categorical = categorical
        self.banded = banded
        self.matched = matched
        self.case_control = case_control
        self.prevalence = prevalence
        self.noise_rate = noise_rate
        self.positive = positive
        self.bound_error = bound_error
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.classifier_tags.multi_class = False
        return tags

    def fit(self, X: Any, y: ArrayLike, *, reference: Any = None) -> Self:
        """Fit rows in which NaN, None or ``pd.NA`` marks a hidden value or an unknown label.

        A ``reference`` given here takes the place of the constructor's, so that a Pipeline can
        transform it along with ``X``.
        """
        source = self.reference if reference is None else reference
        X = X if is_frame(X) else self._array(X)
        columns = frame_columns(X) if is_frame(X) else self._name_positions(X, source)
        values = self._label_column(y, len(next(iter(columns.values()), ())))
        labels = find_labels(values, positive=self.positive)
        prepared = self._prepare(source, columns, is_named(X), declared_categories(X))
        coded, options = code_by_position(prepared.features, X), self._options(list(columns))
        try:
            analysis = analyse_rows(coded, labels.code(values), prepared, labels, options)
        except NamedMismatch as error:
            advise = reference is None and source is not None
            raise NamedMismatch(f"{error}{PIPELINE_ADVICE if advise else ''}") from None
        return self._keep(analysis, named=is_named(X) or is_named(source))

    def fit_counts(self, counts: Any) -> Self:
        """Fit published tables: a counts file's path, or its lines as a frame or as mappings.

        The features are the reference's columns that the counts name, in the reference's order.
        """
        from sqlearn.tables.counts import published_tables

        if not is_frame(self.reference):
            raise ValueError(
                "Counts name their features, so they need a reference with column names: pass "
                "reference= as a data frame, or as a dictionary of columns."
            )
        available = frame_columns(self.reference)
        # Whether "50-59" is a band or a level depends on what the reference holds.
        categories = [name for name, column in available.items() if holds_text(column)]
        categories += declared_categories(self.reference)
        categories += select_names(self.categorical, list(available))
        if isinstance(counts, str | os.PathLike):
            from sqlearn.tables.counts_file import read_counts

            read = read_counts([Path(counts)], categories)
        else:
            read = published_tables(as_records(counts), categories)
        counted, levelled = named_features(read.tables)
        names = [list(available)[i] for i in sorted(match_columns(counted, available))]
        prepared = self._prepare(self.reference, {n: available[n] for n in names}, True, levelled)
        prepared = attrs.evolve(prepared, diagnostics=(*prepared.diagnostics, *read.notes))
        labels, options = read.labels or Labels(), self._options(names)
        analysis = analyse_published(read.tables, prepared, labels, options, read.shared_rows)
        return self._keep(analysis, named=True)

    def predict(self, X: Any) -> NDArray[Any]:
        chosen = (self.decision_function(X) > 0).astype(np.intp)
        return self.classes_[chosen]

    def predict_proba(self, X: Any) -> Floats:
        """The chance of observing each of ``classes_``, given what each row shows."""
        coded = self._coded(X)
        positive = self.model_.probabilities(coded)
        return np.column_stack([1 - positive, positive][:: self._sign])

    def decision_function(self, X: Any) -> Floats:
        """The log odds that the true label, before any flip, is ``classes_[1]``."""
        coded = self._coded(X)
        return self._sign * self.model_.log_odds(coded)

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Accuracy on the rows that have a label, in any of the spellings that `fit` takes."""
        positive = self._sign * self.decision_function(X) > 0
        truth = self.model_.labels.code(self._label_column(y, len(positive)))
        known = ~np.isnan(truth)
        if not known.any():
            raise ValueError("Every label is missing, so there is nothing to score.")
        weights = None if sample_weight is None else np.asarray(sample_weight)[known]
        return float(np.average((positive == truth)[known], weights=weights))

    def _array(self, table: Any, name: str = "X") -> NDArray[Any]:
        if isinstance(table, Sequence):
            table = np.asarray(table, dtype=object)
        checked: NDArray[Any] = check_array(
            table, dtype=None, ensure_all_finite=False, estimator=self, input_name=name
        )
        return checked.astype(np.float64, copy=False) if checked.dtype.kind in "biuf" else checked

    def _name_positions(self, X: NDArray[Any], source: Any) -> NamedColumns:
        """An array's columns take the reference's names, if it has one for each."""
        names = list(self._reference_columns(source)[0]) if is_frame(source) else []
        if len(names) != X.shape[1]:
            names = [f"x{position}" for position in range(X.shape[1])]
        return dict(zip(names, X.T, strict=True))

    def _label_column(self, y: ArrayLike | None, rows: int) -> NDArray[Any]:
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        values = plain_column(y)
        if isinstance(y, Sequence) and np.asarray(y).dtype.kind in "biuf":
            values = np.asarray(y)
        if values.ndim != 1:
            values = column_or_1d(values, warn=True)
        if len(values) != rows:
            raise ValueError(f"There are {len(values):,} labels for {rows:,} rows; give one a row.")
        return values

    def _reference_columns(self, source: Any) -> tuple[NamedColumns, ArrayLike | None]:
        """The reference's columns, and apart from them its weights."""
        if is_frame(source):
            columns = frame_columns(source)
        else:
            columns = {f"x{i}": c for i, c in enumerate(self._array(source, "reference").T)}
        if not isinstance(self.reference_weight, str):
            return columns, self.reference_weight
        [position] = match_columns([self.reference_weight], columns)
        weights = columns.pop(list(columns)[position])
        return columns, weights

    def _prepare(
        self, source: Any, columns: NamedColumns, by_name: bool, categories: list[str]
    ) -> Reference:
        names = list(columns)
        categorical = [*categories, *select_names(self.categorical, names)]
        if source is None or isinstance(source, Distribution):
            if self.reference_weight is not None:
                raise ValueError("reference_weight weights a table's rows; pass one as reference=.")
            if source is None:
                return complete_rows(columns, categorical=categorical)
            if categorical or source.dimension != len(names):
                raise ValueError(
                    f"A distribution as the reference needs {source.dimension} numeric features, "
                    f"but X has {len(names)}, of which {len(categorical)} are categorical."
                )
            return Reference(tuple(map(Feature, names)), source, 0)
        available, weights = self._reference_columns(source)
        theirs = list(available)
        if by_name and is_named(source):
            theirs = [theirs[position] for position in match_columns(names, theirs)]
        elif len(theirs) != len(names):
            raise ValueError(
                f"X has {len(names)} features, but the reference has {len(theirs)}. Without names "
                "on both, columns are matched by position; give both the same columns, or pass "
                "both as data frames."
            )
        pairs, declared = list(zip(names, theirs, strict=True)), declared_categories(source)
        categorical += [ours for ours, their in pairs if their in declared]
        matched = {ours: available[their] for ours, their in pairs}
        return prepare_reference(matched, weights=weights, categorical=categorical)

    def _options(self, names: list[str]) -> Options:
        return Options(
            banded=select_names(self.banded, names),
            matched=select_names(self.matched, names),
            case_control=self.case_control,
            prevalence=self.prevalence,
            noise_rate=self.noise_rate,
            learner=self.learner,
            bound_error=self.bound_error,
            seed=int(check_random_state(self.random_state).randint(2**31)),
        )

    def _keep(self, analysis: Analysis, *, named: bool) -> Self:
        for stale in ("feature_names_in_", "coef_", "coef_names_", "intercept_"):
            self.__dict__.pop(stale, None)
        model, findings = analysis.model, analysis.findings
        self.model_, self.findings_, self.fit_ = model, findings, analysis.fit
        self.noise_rate_, self.error_bound_ = model.noise_rate, findings.error_bound
        self.n_features_in_ = len(model.features)
        if named:
            self.feature_names_in_ = np.array([f.name for f in model.features], dtype=object)
        # scikit-learn's metrics need sorted classes, in which "case" precedes "control".
        pair = np.array([model.labels.negative, model.labels.positive])
        self._sign = 1 if pair[0] < pair[1] else -1
        self.classes_: NDArray[Any] = pair[:: self._sign]
        if isinstance(model, Model):
            terms = findings.terms
            self.coef_ = self._sign * np.array([[term.weight.value for term in terms]])
            self.coef_names_ = np.array(
                [f"{t.feature}={t.level}" if t.level else t.feature for t in terms], dtype=object
            )
            self.intercept_ = self._sign * np.array([findings.intercept])
        return self

    def _coded(self, X: Any) -> Floats:
        check_is_fitted(self)
        features = self.model_.features
        if is_named(X) and hasattr(self, "feature_names_in_"):
            return code_columns(features, frame_columns(X))
        table = X if is_frame(X) else self._array(X)
        width = len(frame_columns(X)) if is_frame(X) else table.shape[1]
        if width != len(features):
            raise ValueError(
                f"X has {width} features, but {type(self).__name__} is expecting {len(features)} "
                f"features as input: {listed(feature.name for feature in features)}."
            )
        return code_by_position(features, table)
