import numpy as np
import pytest

from oracles import UnanswerableQuery
from sqlearn import Fit
from sqlearn.experiments.trial import ScoredFit, Trial, attempt


def raising(error, cause=None):
    def learn(data):
        raise error from cause

    return Trial(learn, None, float).run


@pytest.mark.parametrize(
    ("work", "cause"),
    [
        (raising(UnanswerableQuery("no")), "oracle refused"),
        (raising(ValueError("no")), "learner refused"),
        (raising(np.linalg.LinAlgError()), "crash"),
        (raising(SystemExit(3)), "crash"),
        (Trial(str, None, float).run, "crash"),
        (raising(MemoryError()), "machine"),
        (raising(ValueError("failed to load"), ModuleNotFoundError()), "machine"),
    ],
)
def test_each_failure_has_its_cause(work, cause):
    assert attempt(work).cause == cause


def test_a_wrapped_interruption_is_no_failure():
    with pytest.raises(KeyboardInterrupt):
        attempt(raising(RuntimeError("Query interrupted"), KeyboardInterrupt()))


def test_a_fit_is_judged():
    assert attempt(Trial(Fit, "rule", len).run) == ScoredFit(Fit("rule"), 4)
