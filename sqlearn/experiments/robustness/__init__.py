"""Find where a learner breaks: under noise, and under the worst legal answers."""
