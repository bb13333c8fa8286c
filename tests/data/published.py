"""Counts as they are before they meet a reference."""

from sqlearn.data.codes import NO_CODES
from sqlearn.data.published.assembly import assemble
from sqlearn.data.published.counts_file import read_lines
from sqlearn.data.published.lines import CountLines
from sqlearn.data.published.pooling import pooled


def published_tables(records, categorical=()):
    return assemble(CountLines.of(records, NO_CODES), categorical)


def read_counts(paths):
    return pooled([assemble(read_lines(path)) for path in paths])
