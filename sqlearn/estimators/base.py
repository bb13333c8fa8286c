"""What every scikit-learn front shares, whatever its learner and however many classes it takes."""

import warnings
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import attrs
import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_random_state

from oracles.arrays import Floats
from sqlearn.data.choice import Roles, require_known
from sqlearn.data.codes import NO_CODES, Declarations
from sqlearn.data.dataset import Dataset
from sqlearn.data.features import Feature
from sqlearn.data.frames import is_named, select_names
from sqlearn.data.labels import code_labels
from sqlearn.data.memory import LABEL, WEIGHT
from sqlearn.data.names import distinct_values, listed, match_columns
from sqlearn.data.notes import Diagnostic
from sqlearn.data.screening import FarValues, refuse_unseen_levels
from sqlearn.data.source import Chunk, Texts
from sqlearn.estimators.inputs import aligned, as_source, label_column
from sqlearn.fitting.transitions import Transitions


class TableClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A subclass has the parameters ``categorical``, ``missing``, ``not_missing`` and
    ``random_state``, and gives ``predict``."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Accuracy on the rows that have a label, in any of the spellings that `fit` takes."""
        predicted, classes = self.predict(X), self.classes_.tolist()
        truth = code_labels(classes, label_column(y, len(predicted)))
        if not (known := ~np.isnan(truth)).any():
            raise ValueError("Every label is missing, so there is nothing to score.")
        weights = None if sample_weight is None else np.asarray(sample_weight)[known]
        return float(np.average((code_labels(classes, predicted) == truth)[known], weights=weights))

    def _roles(self, names: Sequence[str], reference_weight: object) -> Roles:
        return Roles(
            label=LABEL,
            weight=None if reference_weight is None else WEIGHT,
            categorical=tuple(select_names(self.categorical, names)),
            codes=Declarations.of(self.missing, self.not_missing),
        )

    def _dataset(
        self, X: Any, y: ArrayLike, reference: Any = None, reference_weight: Any = None
    ) -> Dataset:
        codes = Declarations.of(self.missing, self.not_missing)
        data, survey = aligned(as_source(X, codes), reference, reference_weight)
        roles = self._roles(data.names, reference_weight)
        require_known(roles.named, data.names)
        roles = attrs.evolve(roles, typed=tuple(data.categories))
        return Dataset([attrs.evolve(data, labels=label_column(y, data.rows))], [], survey, roles)

    def _remember(self, given: Sequence[str], notes: Iterable[Diagnostic], *, named: bool) -> None:
        """Keep the names of the columns that were given, and warn of those left out."""
        self._given, self.n_features_in_ = list(given), len(given)
        self.__dict__.pop("feature_names_in_", None)
        if named:
            self.feature_names_in_ = np.array(given, dtype=object)
        for note in notes:
            if note.warn:
                warnings.warn(note.message, stacklevel=4)

    def _seed(self) -> int:
        return int(check_random_state(self.random_state).randint(2**31))

    def _keep_classes(self, transitions: Transitions) -> None:
        """scikit-learn's metrics need sorted classes, in which "case" precedes "control"."""
        classes = np.array(transitions.classes)
        self._order: list[int] = classes.argsort().tolist()
        self.classes_: NDArray[Any] = classes[self._order]
        ordered = transitions.in_order(self._order)
        self.transition_matrix_, self.transition_low_, self.transition_high_ = ordered

    def _keep_names(self, terms: Iterable[tuple[str, str]]) -> None:
        names = [f"{feature}={level}" if level else feature for feature, level in terms]
        self.coef_names_ = np.array(names, dtype=object)

    def _coded(self, X: Any, features: Sequence[Feature], smooth: Collection[int] = ()) -> Floats:
        """Rows to predict. No edge cuts the ``smooth`` features, so float32 needs no rounding."""
        source = as_source(X, NO_CODES)
        names, columns = source.names, list(source.columns.values())
        if not (is_named(X) and hasattr(self, "feature_names_in_")):
            if len(names) != len(self._given):
                raise ValueError(
                    f"X has {len(names)} features, but {type(self).__name__} is expecting "
                    f"{len(self._given)} features as input: {listed(self._given)}."
                )
            names = tuple(self._given)
        places = match_columns([feature.name for feature in features], names, "the data")
        plain = [
            i in smooth and not features[i].codes and columns[place].dtype.kind in "biuf"
            for i, place in enumerate(places)
        ]
        if source.array is not None and all(plain) and places == list(range(len(names))):
            x = source.array.astype(np.float64, copy=False)
        else:
            given = [
                (feature, columns[place]) for feature, place in zip(features, places, strict=True)
            ]
            x = np.empty((source.rows, len(features)), order="F")
            try:
                for coded, (feature, column), as_it_is in zip(x.T, given, plain, strict=True):
                    coded[:] = column if as_it_is else feature.code(column)
            except ValueError:
                texts = {f.name: Texts(*distinct_values(column)) for f, column in given if f.levels}
                refuse_unseen_levels(features, [Chunk(source.rows, {}, texts)])
                raise
        far = FarValues(features)
        far.add(x)
        for message in far.messages():
            warnings.warn(message, stacklevel=4)
        return x
