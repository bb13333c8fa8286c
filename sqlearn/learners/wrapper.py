"""What learners that run another learner have in common."""

from typing import Any

import attrs

from sqlearn.learners.fit import Learner


def declared_visibility(learner: object) -> int | None:
    """A learner that declares nothing is taken to need whole examples."""
    return getattr(learner, "visibility", None)


def check_learns(wrapper: object, field: object, learner: Any) -> None:
    if isinstance(learner, type) or not isinstance(learner, Learner):
        raise ValueError(f"learner={learner!r} must be an object with a learn(oracle) method.")


@attrs.frozen
class Wrapper:
    learner: Learner = attrs.field(validator=check_learns)

    @property
    def visibility(self) -> int | None:
        return declared_visibility(self.learner)
