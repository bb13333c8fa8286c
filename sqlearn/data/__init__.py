"""Files, frames and arrays in: sources of named columns, the reference, and counts."""
