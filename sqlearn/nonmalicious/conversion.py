"""Littlestone's conversion of a learner from equivalence queries into a PAC learner."""

import attrs
import numpy as np

from oracles.arrays import Floats
from sqlearn.geometry.vaidya import SearchStatus
from sqlearn.nonmalicious.equivalence import EquivalenceLearner, StreamTeacher
from sqlearn.nonmalicious.examples import BLOCK_VALUES, ExampleSource, OriginHalfspace, checked_draw
from sqlearn.theory.long import conversion_stream_length, conversion_test_size


@attrs.frozen
class ExampleFit:
    """Unless ``status`` is "found", the hypothesis is the best so far and has no guarantee."""

    hypothesis: OriginHalfspace
    status: SearchStatus
    queries: int
    examples: int
    """How many examples the two phases looked at."""
    test_error: float
    """The hypothesis's error on the examples that selected it."""


def littlestone(
    learner: EquivalenceLearner, source: ExampleSource, *, epsilon: float, delta: float
) -> ExampleFit:
    """Feed ``learner`` its mistakes on a stream, then test all its hypotheses on fresh examples.

    Guarantee
        The chance of ending with status "found" and an error above ``epsilon`` is at most
        ``delta``. The learner's last hypothesis alone would carry no such guarantee.

    Cost
        ``theory.conversion_sample_size(queries, epsilon, delta)`` examples, a block at a time.

    Source
        Long (1994), Lemma 1, after Littlestone.
    """
    stream = StreamTeacher(source, lambda errors: conversion_stream_length(errors, epsilon, delta))
    normals: list[Floats] = []

    def teacher(normal: Floats) -> Floats | None:
        normals.append(normal.copy())
        return stream(normal)

    search = learner(teacher, source.dimension)
    size = conversion_test_size(len(normals), epsilon, delta)
    errors = _test_errors(np.array(normals), source, size)
    best = len(errors) - 1 - int(errors[::-1].argmin())  # Of equals, the last has seen the most.
    return ExampleFit(
        OriginHalfspace(normals[best]),
        search.status,
        search.queries,
        stream.shown + size,
        float(errors[best]),
    )


def _test_errors(normals: Floats, source: ExampleSource, size: int) -> Floats:
    mistakes = np.zeros(len(normals))
    block = 1 + BLOCK_VALUES // max(normals.shape)
    for start in range(0, size, block):
        x, labels = checked_draw(source, min(block, size - start))
        mistakes += np.count_nonzero((normals @ x.T >= 0) != labels.astype(bool), axis=1)
    return mistakes / size
