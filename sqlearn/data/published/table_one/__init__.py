"""A paper's Table 1, from its cells as printed to the counts and summaries that it gives."""
