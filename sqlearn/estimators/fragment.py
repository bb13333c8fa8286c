"""The scikit-learn front for fragments and published counts."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self

import attrs
import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from oracles.arrays import Floats
from sqlearn.data.choice import Roles, without
from sqlearn.data.codes import CodeOption, Declarations
from sqlearn.data.dataset import Dataset
from sqlearn.data.frames import Selection, is_frame, is_named, select_names
from sqlearn.data.independence import means_independent
from sqlearn.data.memory import ArraySource
from sqlearn.estimators.base import TableClassifier
from sqlearn.estimators.inputs import (
    as_source,
    reference_source,
    refuse_reference_weight,
    relative_weights,
)
from sqlearn.fitting.analysis import Analysis, analyse
from sqlearn.fitting.class_model import ClassModel
from sqlearn.fitting.findings import Findings
from sqlearn.fitting.model import Model
from sqlearn.fitting.options import Options
from sqlearn.learners.fit import Learner

PIPELINE_ADVICE = (
    "If a Pipeline transforms X first, the reference needs the same steps: build it with "
    'Pipeline(..., transform_input=["reference"]) and pass reference= to its fit.'
)


class FragmentClassifier(TableClassifier):
    """A binary classifier from labelled rows that each show a few features, or from counts.

    Parameters
    ----------
    reference : frame, array, Distribution or "independent", default None
        Unlabelled rows from the same population. Two frames are matched by column name, and
        anything else by position. Identifiers, and named columns that it lacks, are left out
        with a warning. None uses the complete rows of ``X``, labelled or not. A table that
        differs a little from ``X`` is adjusted to it. "independent" declares that the features
        are, so that none is needed.
    reference_weight : column name or array, default None
        Survey weights for the reference's rows.
    learner : statistical-query learner, default None
        None is `LikelihoodLearner`.
    categorical, banded, matched : column names or positions, default None
        Features with one weight a level; with one weight a band; and matched by design. Text
        and pandas categories are categorical without being named.
    smooth : column names or positions, default None
        Features whose effect is a curve: a spline that bends as far as the data call for.
    missing : values, or a mapping from column names to values, default None
        Codes, such as -999, that stand for a gap in ``X`` and in the reference.
    not_missing : as ``missing``, default None
        Far values that are no codes, and levels such as "NA" that are no gaps.
    case_control : bool, default False
        Whether the two classes were sampled separately. It needs ``prevalence``.
    prevalence : float, default None
        The population's share of positives.
    noise : "uniform", "class-conditional" or None, default None
        None takes the labels as they are. The others fit one flip rate, or one for each class.
    noise_rate : float or pair, default None
        Fixes the chance that a label is flipped, or those of true negatives and true positives.
    positive : label, default None
        The event that odds ratios and ``prevalence`` are about. By default it is yes, true,
        case or the like, and otherwise the greater label.
    bound_error : bool, default False
        Whether to compute ``error_bound_``, which takes more time.
    random_state : int, RandomState or None, default 0

    Attributes
    ----------
    classes_, n_features_in_, feature_names_in_
        As in scikit-learn.
    coef_, intercept_, coef_names_
        The log odds of ``classes_[1]``: one weight for each number, level and band, and
        for a few points of each curve. ``findings_.curves`` has the whole curves.
    noise_rate_ : float
        The flip rate, or the mean of the two.
    transition_matrix_, transition_low_, transition_high_
        P(observed label | true class), with a row for each of ``classes_``, and 95% intervals.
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
        smooth: Selection = None,
        matched: Selection = None,
        missing: CodeOption = None,
        not_missing: CodeOption = None,
        case_control: bool = False,
        prevalence: float | None = None,
        noise: str | None = None,
        noise_rate: float | tuple[float, float] | None = None,
        positive: object = None,
        bound_error: bool = False,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.reference = reference
        self.reference_weight = reference_weight
        self.learner = learner
        self.categorical = categorical
        self.banded = banded
        self.smooth = smooth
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
        tags.classifier_tags.multi_class = False
        return tags

    def fit(
        self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None, *, reference: Any = None
    ) -> Self:
        """Fit rows in which NaN, None or ``pd.NA`` marks a hidden value or an unknown label.

        A ``reference`` given here takes the place of the constructor's, so that a Pipeline can
        transform it along with ``X``. Whole numbers in ``sample_weight`` count people. Other
        weights are relative, and are scaled to add up to Kish's effective number of rows.
        """
        survey = self.reference if reference is None else reference
        survey = None if (independent := means_independent(survey)) else survey
        dataset = self._dataset(X, y, survey, self.reference_weight)
        dataset = attrs.evolve(dataset, independent=independent)
        if sample_weight is not None:
            [source], given = dataset.rows, np.asarray(sample_weight)
            assert isinstance(source, ArraySource)
            weights = relative_weights(sample_weight, source)
            counts = given.dtype.kind in "biuf" and not (given % 1).any()
            dataset = dataset.weighted(given.astype(np.float64) if counts else weights)
        names, advice = dataset.rows[0].names, "" if survey is reference else PIPELINE_ADVICE
        analysis = self._analyse(dataset, names, advice)
        return self._keep(analysis, names, named=is_named(X) or is_named(survey))

    def fit_counts(self, counts: Any) -> Self:
        """Fit counts, or a Table 1 as printed: a file's path, a frame, or a mapping a line.

        The features are the reference's columns that the counts name, in the reference's order.
        A position in ``categorical``, ``banded`` and the like is that of a reference column.
        """
        if not ((independent := means_independent(self.reference)) or is_frame(self.reference)):
            raise ValueError(
                "Counts name their features, so they need a reference with column names: pass "
                "reference= as a data frame, as a dictionary of columns, or as 'independent'."
            )
        from sqlearn.data.published.given import read_published

        codes = Declarations.of(self.missing, self.not_missing)
        survey, weight = None, self.reference_weight
        if independent:
            refuse_reference_weight(weight)
            lines = read_published(counts, None, Roles(positive=self.positive, codes=codes))
            roles = self._roles(names := without(lines.features, ()), None)
        else:
            survey = reference_source(self.reference, weight, codes)
            roles = self._roles(names := list(as_source(self.reference, codes).names), weight)
            lines = read_published(counts, survey, attrs.evolve(roles, positive=self.positive))
        analysis = self._analyse(
            Dataset([], [lines], survey, roles, independent=independent), names
        )
        return self._keep(analysis, [f.name for f in analysis.model.features], named=True)

    def predict(self, X: Any) -> NDArray[Any]:
        chosen = (self.decision_function(X) > 0).astype(np.intp)
        return self.classes_[chosen]

    def predict_proba(self, X: Any) -> Floats:
        """The chance of observing each of ``classes_``, given what each row shows."""
        coded = self._rows(X)
        positive = self.model_.probabilities(coded)
        return np.column_stack([1 - positive, positive][:: self._sign])

    def decision_function(self, X: Any) -> Floats:
        """The log odds that the true label, before any flip, is ``classes_[1]``."""
        coded = self._rows(X)
        return self._sign * self.model_.log_odds(coded)

    def _analyse(self, dataset: Dataset, names: Sequence[str], advice: str = "") -> Analysis:
        """Positions in the parameters count along ``names``."""
        options = Options(
            banded=select_names(self.banded, names),
            smooth=select_names(self.smooth, names),
            matched=select_names(self.matched, names),
            case_control=self.case_control,
            prevalence=self.prevalence,
            noise=self.noise,
            noise_rate=self.noise_rate,
            learner=self.learner,
            bound_error=self.bound_error,
            seed=self._seed(),
        )
        roles = attrs.evolve(dataset.roles, positive=self.positive, modelled=options.modelled)
        return analyse(attrs.evolve(dataset, roles=roles), options, advice=advice)

    def _keep(self, analysis: Analysis, given: Sequence[str], *, named: bool) -> Self:
        self._remember(given, analysis.findings.diagnostics, named=named)
        for stale in ("coef_", "coef_names_", "intercept_"):
            self.__dict__.pop(stale, None)
        model, findings = analysis.model, analysis.findings
        assert isinstance(findings, Findings)
        assert findings.transitions
        assert not isinstance(model, ClassModel)
        self.model_, self.findings_, self.fit_ = model, findings, analysis.fit
        self.noise_rate_, self.error_bound_ = findings.noise.value, findings.error_bound
        self._keep_classes(findings.transitions)
        self._sign = 1 if self._order == [0, 1] else -1
        if isinstance(model, Model):
            terms = findings.terms
            self.coef_ = self._sign * np.array([[term.weight.value for term in terms]])
            self._keep_names((term.feature, term.level) for term in terms)
            self.intercept_ = self._sign * np.array([findings.intercept])
        return self

    def _rows(self, X: Any) -> Floats:
        check_is_fitted(self)
        effects = self.model_.score.effects if isinstance(self.model_, Model) else ()
        linear = {i for i, effect in enumerate(effects) if effect.kind == "linear"}
        return self._coded(X, self.model_.features, linear)
