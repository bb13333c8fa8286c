"""Estimates of a hypothesis's quality, through the abstract oracle."""
