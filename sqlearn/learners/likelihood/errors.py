"""Why counts may be refused. Each error carries what a caller needs to reword it with names."""


class FeatureMismatch(ValueError):
    """A feature's values in the fragments plainly disagree with the reference."""

    def __init__(self, coordinate: int, problem: str) -> None:
        super().__init__(coordinate, problem)
        self.coordinate = coordinate
        self.problem = problem
        """The cause and the remedy, worded to follow the feature's name."""

    def __str__(self) -> str:
        return f"Feature {self.coordinate} {self.problem}"


class ImpossibleCounts(ValueError):
    """No labelling of the reference, by any rule at all, comes near these features' counts."""

    def __init__(self, coordinates: tuple[int, ...], names: str = "") -> None:
        super().__init__(coordinates, names)
        self.coordinates = coordinates
        self.names = names or f"features {', '.join(map(str, coordinates))}"

    def __str__(self) -> str:
        return (
            f"The counts for {self.names} contradict each other: given how the features vary "
            "together in the reference, no labelling of it could give them. Check for a table with "
            "its two labels swapped or its bands reversed, and that the reference describes the "
            "same population."
        )


class OversampledCases(ValueError):
    """The fragments match the reference only if one label was sampled more than the other."""

    def __init__(self, sample_rate: float, implied_rate: float) -> None:
        super().__init__(sample_rate, implied_rate)
        self.sample_rate = sample_rate
        self.implied_rate = implied_rate

    def __str__(self) -> str:
        implied = min(max(self.implied_rate, 0.01), 0.99)
        return (
            f"{self.sample_rate:.0%} of the labelled rows are positive, but their features match "
            f"a reference in which about {implied:.0%} are. One label looks oversampled, so these "
            "rows cannot be fitted as a cohort. For a case-control study, give the population's "
            "share of positives: --case-control --prevalence P (prevalence=P in Python). If "
            "instead the reference is a survey that oversampled some groups, give its weights."
        )
