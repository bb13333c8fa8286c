"""The scikit-learn front."""

import os
import warnings
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from oracles.arrays import Floats
from sqlearn.data.choice import among, require_known
from sqlearn.data.codes import CodeOption, Declarations
from sqlearn.data.features import code_columns, holds_text
from sqlearn.data.frames import (
    Selection,
    as_records,
    code_by_position,
    declared_categories,
    frame_columns,
    is_frame,
    is_named,
    select_names,
)
from sqlearn.data.labels import Labels, find_labels
from sqlearn.data.names import distinct_values, listed
from sqlearn.data.published.tables import named_features
from sqlearn.data.screening import FarValues, refuse_codes_in_rows
from sqlearn.estimators.base import (
    checked_table,
    choose_features,
    label_column,
    named_columns,
    reference_columns,
    reference_for,
    refuse_frequency_table,
    without_strays,
    words_read_as_gaps,
)
from sqlearn.fitting.analysis import Analysis, analyse_published, analyse_rows
from sqlearn.fitting.findings import Diagnostic
from sqlearn.fitting.learning import NamedMismatch
from sqlearn.fitting.model import Model
from sqlearn.fitting.options import Options
from sqlearn.learners.fit import Learner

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
        anything else by position. Identifiers, and named columns that it lacks, are left out
        with a warning. None uses the complete rows of ``X``, labelled or not.
    reference_weight : column name or array, default None
        Survey weights for the reference's rows.
    learner : statistical-query learner, default None
        None is `LikelihoodLearner`.
    categorical, banded, matched : column names or positions, default None
        Features with one weight a level; with one weight a band; and matched by design. Text
        and pandas categories are categorical without being named.
    missing : values, or a mapping from column names to values, default None
        Codes, such as -999, that stand for a gap in ``X`` and in the reference.
    not_missing : as ``missing``, default None
        Far values that are no codes, and levels such as "NA" that are no gaps.
    case_control : bool, default False
        Whether the two classes were sampled separately. It needs ``prevalence``.
    prevalence : float, default None
        The population's share of positives.
    noise : "uniform" or None, default None
        None takes the labels as they are; "uniform" fits one rate at which they were flipped.
    noise_rate : float, default None
        Fixes the chance that a label is flipped.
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
        missing: CodeOption = None,
        not_missing: CodeOption = None,
        case_control: bool = False,
        prevalence: float | None = None,
        noise: str | None = None,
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
        self.missing = missing
        self.not_missing = not_missing
        self.case_control = case_control
        self.prevalence = prevalence
        self.noise = noise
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
        X, weight = checked_table(X), self.reference_weight
        borrowed = reference_columns(source, weight)[0] if is_frame(source) else {}
        columns = named_columns(X, list(borrowed))
        values, rows = distinct_values(label_column(y, len(next(iter(columns.values())))))
        labels = find_labels(values, np.bincount(rows), positive=self.positive)
        given, options = list(columns), self._options(list(columns))
        named = select_names(self.categorical, given)
        codes = Declarations.of(self.missing, self.not_missing)
        require_known([*named, *codes.by_column], given)
        truth = labels.code(values)[rows]
        labelled = ~np.isnan(truth)
        kept, notes = given, list[Diagnostic]()
        if is_named(X) and (source is None or is_named(source)):
            wanted = [*named, *options.banded, *options.matched]
            refuse_frequency_table(columns, rows, wanted)
            kept, notes = choose_features(given, borrowed or columns, wanted)
        columns = {name: without_strays(columns[name], labelled) for name in kept}
        categorical = among([*declared_categories(X), *named], kept)
        prepared = reference_for(columns, source, weight, categorical, codes, by_name=is_named(X))
        prepared = prepared.noting([*notes, *words_read_as_gaps(prepared.features, columns)])
        if labelled.all():
            coded = code_by_position(prepared.features, columns if is_frame(X) else X)
        else:  # The other rows are not fitted, so a stray value there does no harm.
            coded = np.full((len(truth), len(kept)), np.nan)
            used = {name: column[labelled] for name, column in columns.items()}
            coded[labelled] = code_columns(prepared.features, used)
        refuse_codes_in_rows(prepared.features, coded)
        try:
            analysis = analyse_rows(coded, truth, prepared, labels, options)
        except NamedMismatch as error:
            advise = reference is None and source is not None
            raise NamedMismatch(error.coordinate, f"{error}{PIPELINE_ADVICE * advise}") from None
        return self._keep(analysis, given, named=is_named(X) or is_named(source))

    def fit_counts(self, counts: Any) -> Self:
        """Fit published tables: a counts file's path, or its lines as a frame or as mappings.

        The features are the reference's columns that the counts name, in the reference's order.
        A position in ``categorical``, ``banded`` or ``matched`` is that of a reference column.
        """
        from sqlearn.data.published.assembly import published_tables
        from sqlearn.data.published.lines import with_codes
        from sqlearn.data.published.pooling import restricted

        if not is_frame(self.reference):
            raise ValueError(
                "Counts name their features, so they need a reference with column names: pass "
                "reference= as a data frame, or as a dictionary of columns."
            )
        if self.positive is not None:
            raise ValueError(
                "positive is for rows: counts have a column 'positives'. Leave it out."
            )
        available = frame_columns(self.reference)
        named = select_names(self.categorical, list(available))
        codes = Declarations.of(self.missing, self.not_missing)
        require_known(codes.by_column, list(available))
        # Whether "50-59" is a band or a level depends on what the reference holds.
        categories = [name for name, column in available.items() if holds_text(column)]
        categories += [*declared_categories(self.reference), *named]
        if isinstance(counts, str | os.PathLike):
            from sqlearn.data.published.counts_file import read_counts

            read = read_counts([Path(counts)], categories, codes)
        else:
            read = published_tables(with_codes(as_records(counts), codes), categories)
        labels, options = read.labels or Labels(), self._options(list(available))
        weight, wanted = self.reference_weight, [*named, *options.banded, *options.matched]
        offered, _ = reference_columns(self.reference, weight)
        kept, notes = choose_features(named_features(read.tables)[0], offered, wanted)
        read = restricted(read, kept)
        columns = {name: offered[name] for name in among(offered, kept)}
        levelled = [*named_features(read.tables)[1], *named]
        prepared = reference_for(columns, self.reference, weight, levelled, codes, by_name=True)
        prepared = prepared.noting([*read.notes, *notes])
        analysis = analyse_published(read.tables, prepared, labels, options, read.shared_rows)
        return self._keep(analysis, list(columns), named=True)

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
        truth = self.model_.labels.code(label_column(y, len(positive)))
        known = ~np.isnan(truth)
        if not known.any():
            raise ValueError("Every label is missing, so there is nothing to score.")
        weights = None if sample_weight is None else np.asarray(sample_weight)[known]
        return float(np.average((positive == truth)[known], weights=weights))

    def _options(self, names: list[str]) -> Options:
        return Options(
            banded=select_names(self.banded, names),
            matched=select_names(self.matched, names),
            case_control=self.case_control,
            prevalence=self.prevalence,
            noise=self.noise,
            noise_rate=self.noise_rate,
            learner=self.learner,
            bound_error=self.bound_error,
            seed=int(check_random_state(self.random_state).randint(2**31)),
        )

    def _keep(self, analysis: Analysis, given: list[str], *, named: bool) -> Self:
        for stale in ("feature_names_in_", "coef_", "coef_names_", "intercept_"):
            self.__dict__.pop(stale, None)
        model, findings = analysis.model, analysis.findings
        self.model_, self.findings_, self.fit_ = model, findings, analysis.fit
        self.noise_rate_, self.error_bound_ = model.noise_rate, findings.error_bound
        self._given, self.n_features_in_ = given, len(given)
        if named:
            self.feature_names_in_ = np.array(given, dtype=object)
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
        far = FarValues(self.model_.features)
        far.add(coded := self._matched(X))
        for message in far.messages():
            warnings.warn(message, stacklevel=3)
        return coded

    def _matched(self, X: Any) -> Floats:
        features = self.model_.features
        if is_named(X) and hasattr(self, "feature_names_in_"):
            return code_columns(features, frame_columns(X))
        table = checked_table(X)
        columns = list(named_columns(table).values())
        if len(columns) != len(self._given):
            raise ValueError(
                f"X has {len(columns)} features, but {type(self).__name__} is expecting "
                f"{len(self._given)} features as input: {listed(self._given)}."
            )
        if len(features) < len(columns):
            return code_columns(features, dict(zip(self._given, columns, strict=True)))
        return code_by_position(features, table)
