"""All that a user gives to be fitted, and the one way from there to features and a reference."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import attrs

from oracles.arrays import Floats
from oracles.distributions import Distribution
from sqlearn.data.choice import Roles, among, choose_features, common_columns, text_columns, without
from sqlearn.data.features import Feature
from sqlearn.data.frequencies import refuse_frequency_tables
from sqlearn.data.independence import independent_reference
from sqlearn.data.labels import Label, find_classes
from sqlearn.data.memory import WEIGHT, ArraySource
from sqlearn.data.names import value_key
from sqlearn.data.notes import Diagnostic
from sqlearn.data.published.assembly import PublishedCounts, assemble
from sqlearn.data.published.lines import CountLines
from sqlearn.data.published.pooling import restricted
from sqlearn.data.reference import Reference, prepare_reference
from sqlearn.data.source import DataSource
from sqlearn.data.stand_in import complete_rows, marginals

MAX_LABEL_SPELLINGS = 1_000
T = TypeVar("T")


@attrs.frozen
class Dataset:
    rows: Sequence[DataSource]
    counts: Sequence[CountLines]
    reference: DataSource | Distribution | None
    roles: Roles
    scheduler: str | None = None
    """The address of a Dask cluster that can read the files."""
    independent: bool = False
    """Whether the features are declared independent, in place of a reference."""

    def weighted(self, weights: Floats) -> "Dataset":
        """For one table in memory, each of whose rows stands for so many."""
        [source], roles = self.rows, attrs.evolve(self.roles, frequency=WEIGHT)
        assert isinstance(source, ArraySource)
        return attrs.evolve(self, rows=[attrs.evolve(source, weights=weights)], roles=roles)

    @property
    def names(self) -> list[str]:
        """Those in the counts and the rows, each once. A frame's may differ in case only."""
        names = without((name for file in self.counts for name in file.features), ())
        for source in self.rows:
            names += without(source.names, names) if names else source.names
        return names

    def choose_features(self) -> tuple[list[str], list[str], list[Diagnostic]]:
        """Where no reference names them: the features, those that hold text, and a note."""
        return choose_features(self.rows, self._candidates(), self.roles)

    def _candidates(self) -> list[str]:
        return common_columns(names := self.names, names, self.roles)[0]

    def prepare(
        self, *, only_cells: bool = False, prevalence: float | None = None
    ) -> tuple[Reference, list[PublishedCounts]]:
        """The reference, which names the features, and each file's counts of those.

        With ``only_cells``, a stand-in for the reference need only be good for choosing cells.
        ``prevalence`` is that of a case-control study's population.
        """
        given, roles = self.reference, self.roles
        if self.rows and roles.frequency is None:
            refuse_frequency_tables(self.rows, roles)
        if self.independent:
            return self._independent(prevalence)
        if not isinstance(given, DataSource):
            names, texts, notes = self.choose_features()
            if given is not None:
                return _formula(given, names, texts, roles), []
            stand_in = marginals if only_cells else complete_rows
            return stand_in(self.rows, names, texts, roles).noting(notes), []
        counted = without((name for file in self.counts for name in file.features), ())
        levelled = text_columns(given, among(counted, given.names), roles)
        parts = [assemble(file, [*roles.categorical, *levelled]) for file in self.counts]
        levelled = [axis.feature for part in parts for axis in part.axes if axis.levels]
        roles = attrs.evolve(roles, categorical=(*roles.categorical, *levelled))
        reference = _from_table(given, self.names, roles)
        return reference, [restricted(p, (f.name for f in reference.features)) for p in parts]

    def _independent(self, prevalence: float | None) -> tuple[Reference, list[PublishedCounts]]:
        roles, texts, notes = self.roles, list[str](), list[Diagnostic]()
        wanted = self._candidates()
        if names := among(wanted, (name for source in self.rows for name in source.names)):
            names, texts, notes = choose_features(self.rows, names, roles)
        parts = [assemble(file, [*roles.categorical, *texts]) for file in self.counts]
        parts = [restricted(part, wanted) for part in parts]
        tables = [table for part in parts for table in part.tables]
        reference = independent_reference(self.rows, names, texts, tables, roles, prevalence)
        return reference.noting(notes), parts

    def classes(self, check: Callable[[tuple[Label, ...]], T], enough: float = 2) -> T:
        """What ``check`` makes of the labels. Reading stops once ``enough`` classes are met, and
        coding then refuses another, wherever it is."""
        label, path, found = str(self.roles.label), self.rows[0].path, []
        for counted in (part for source in self.rows for part in source.value_counts(label)):
            if path and len(counted) >= MAX_LABEL_SPELLINGS:
                raise ValueError(
                    f"The column {label!r} has at least {MAX_LABEL_SPELLINGS:,} different values, "
                    "and a label needs two classes. Check --label."
                )
            found += counted
            if len({value_key(value) for value, _ in found} - {None}) >= enough:
                break
        try:
            values, counts = [value for value, _ in found], [count for _, count in found]
            return check(find_classes(values, counts, positive=self.roles.positive))
        except ValueError as error:
            raise ValueError(f"{path}, column {label!r}: {error}" if path else error) from None


def _from_table(table: DataSource, shown: Sequence[str], roles: Roles) -> Reference:
    names, unshared = common_columns(shown, table.names, roles)
    texts, weight = text_columns(table, names, roles), [roles.weight] if roles.weight else []
    columns = table.whole([*(name for name in names if name not in texts), *weight], texts)
    held = ArraySource({name: columns[name] for name in names}, categories=texts, named=table.named)
    names, texts, notes = choose_features([held], names, roles)
    reference = prepare_reference(
        {name: columns[name] for name in names},
        weights=columns[roles.weight] if roles.weight else None,
        categorical=texts,
        codes=roles.codes,
    )
    return reference.noting([*unshared, *notes])


def _formula(inputs: Distribution, names: list[str], texts: list[str], roles: Roles) -> Reference:
    if texts or inputs.dimension != len(names):
        raise ValueError(
            f"This distribution as the reference needs {inputs.dimension} numeric features, but X "
            f"has {len(names)}, of which {len(texts)} are categorical."
        )
    return Reference(tuple(Feature(n, codes=roles.codes.for_column(n)) for n in names), inputs, 0)
