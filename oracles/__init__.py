"""The statistical-query model."""
