"""How an oracle refuses."""


class UnanswerableQuery(ValueError):
    """The oracle cannot see a focus or reach a tolerance. The message says what would help."""
