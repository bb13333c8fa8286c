"""What learners and losses share: partitions, averages over cells, and the flip-rate profile."""
