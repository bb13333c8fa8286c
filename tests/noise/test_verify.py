import numpy as np
import pytest
from scipy import stats
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.tree import ExtraTreeClassifier

from oracles import (
    NOISE_FAMILIES,
    BooleanCube,
    Conjunction,
    ExactOracle,
    Gaussian,
    Halfspace,
    MassartNoise,
    SampleOracle,
    TableOracle,
    UniformFlips,
    World,
)
from oracles.interface import OracleWrapper
from sqlearn import ConjunctionLearner, Fit, NoiseBlindLearner, load_results, verify_robustness
from sqlearn.experiments.robustness.findings import by_rate, finding
from sqlearn.experiments.robustness.goals import Goal
from tests.margins import FALSE_ALARM, log_margin, margin
from tests.noise.planted import LINE, POSITIVE, Balance

CUBE = World(BooleanCube(3), Conjunction([0], [2]))
QUICK = {"trials": 17, "find_samples": False}


class Constant:
    def __init__(self, hypothesis):
        self.hypothesis = hypothesis

    def learn(self, oracle):
        return Fit(self.hypothesis)


def test_it_passes_a_tolerant_learner_and_rejects_its_blind_twin():
    learners = {"tolerant": ConjunctionLearner(), "blind": NoiseBlindLearner(ConjunctionLearner())}
    found = verify_robustness(learners, CUBE, rates=[0, 0.45], samples=10**6, **QUICK)
    assert [verdict.held for verdict in found.verdicts] == [True, False]
    assert found.finding()["confidence"] == pytest.approx(1 - 0.8**17)
    assert found.finding(learner="blind")["verdict"] == "not tolerant"
    assert not found.held


def test_it_brackets_a_known_breakdown_rate(tmp_path):
    slope = 1 - 2 * POSITIVE
    found = verify_robustness(Balance(1e-4), LINE, rates=np.arange(10) / 20, **QUICK)
    row = found.finding()
    assert (row["breakdown_low"], row["breakdown_high"]) == (0.2, 0.25)
    within = margin(min(trial["samples"] for trial in found.trials))  # Of each share of positives.
    assert within < 0.005 * slope  # So a rate that is wrong by a tenth of a step would show.
    assert row["breakdown"] == pytest.approx(0.05 / slope, abs=within / slope)
    for point in found.tables["curves"]:
        assert point["error_low"] <= point["error"] <= point["error_high"]
        assert point["error"] == pytest.approx(point["rate"] * slope, abs=within)
    found.save(tmp_path)
    assert load_results(tmp_path).tables == found.tables


def test_samples_grow_as_the_theory_says():
    class Fussy(Balance):
        def learn(self, oracle):
            assert oracle.remaining > 5  # Crashing on the search's first budgets is only a miss.
            return super().learn(oracle)

    found = verify_robustness(Fussy(), LINE, rates=[0, 0.495, 0.49995], known=True, trials=1)
    margins = [log_margin(c["_samples_low"], c["_samples_high"]) for c in found.tables["curves"]]
    allowed = np.sqrt(2) * max(margins) / np.log(1e8)  # The slope is that between the two ends.
    assert abs(found.finding()["sample_exponent"] - 1) <= allowed < 0.5
    assert found.tables["curves"][-1]["_factor"] == pytest.approx(1e8)
    assert "at least 17" in found.finding()["note"]


@pytest.mark.parametrize(
    ("goal", "excess"), [("target", 0.25), ("opt", 0.25 * 0.4), ("rate", 0.25 * 0.4 - 0.15)]
)
def test_each_goal_measures_its_own_excess(goal, excess):
    # Labels flip at 0.3 where the first bit is 1, which is also where the hypothesis errs.
    measured = Goal(goal, CUBE, MassartNoise(0.3), 0.3).error(Conjunction([0]))
    assert measured == pytest.approx(excess)


def test_opt_is_never_passed_where_it_is_unknown():
    found = verify_robustness(
        Constant(CUBE.target),
        CUBE,
        noise=["massart", "malicious"],
        rates=[0.2],
        goal="opt",
        search=False,
        **QUICK,
    )
    assert found.finding("massart")["verdict"] == "tolerant"
    assert found.finding("malicious")["verdict"] == "undecided"


def test_every_family_and_a_users_own_can_be_swept():
    noise = {name: name for name in NOISE_FAMILIES} | {"half": lambda rate: UniformFlips(rate / 2)}
    found = verify_robustness(
        Balance, LINE, noise=noise, rates=[0.4], trials=1, samples=10**4, find_samples=False
    )
    assert [row["noise"] for row in found.trials if not row["failure"]] == list(noise)


@pytest.mark.parametrize(("success", "wrong"), [(0.8, "not tolerant"), (0.799, "tolerant")])
def test_verdicts_are_wrong_no_more_often_than_stated(success, wrong):
    """The chance is summed exactly, over every count of successes at one rate."""

    def verdict(successes):
        rows = [{"rate": 0.1, "met": i < successes, "failure": ""} for i in range(30)]
        return finding(by_rate(rows, 0.2), 0.05, 0.95, exact=True)["verdict"]

    chance = sum(stats.binom.pmf(k, 30, success) for k in range(31) if verdict(k) == wrong)
    assert 0.005 < chance <= 0.025


def test_baselines_stand_in_the_sweep_and_repeat_with_the_seed():
    def sweep():
        baselines = {"logistic": LogisticRegression(), "tree": ExtraTreeClassifier()}
        options = {"rates": [0, 0.3], "trials": 1, "samples": 20_000, "find_samples": False}
        found = verify_robustness(Constant(LINE.target), LINE, baselines=baselines, **options)
        return {(row["learner"], row["rate"]): row["error"] for row in found.trials}

    errors = sweep()
    # But for a false alarm, no gap between rows is wider. A tree errs only within the gap at the
    # threshold, and around each flipped row, which holds at most two gaps.
    gap = np.log(20_000 / FALSE_ALARM) / 20_000
    assert errors["tree", 0] < gap < 0.3 - margin(1 / (2 * gap)) < errors["tree", 0.3]
    assert sweep() == errors


def test_a_baseline_like_cleanlabs_is_kept_to_one_process():
    class Pooled(DummyClassifier):
        def __init__(self, find_label_issues_kwargs=None):
            super().__init__()
            self.find_label_issues_kwargs = find_label_issues_kwargs

        def fit(self, x, y):
            assert self.find_label_issues_kwargs == {"n_jobs": 1, "filter_by": "both"}
            return super().fit(x, y)

    baselines = {"pooled": Pooled({"filter_by": "both"})}
    found = verify_robustness({}, LINE, baselines=baselines, rates=[0], trials=1, samples=100)
    assert found.trials[0]["failure"] == ""


def test_a_crash_counts_as_a_miss_and_is_reported():
    class Fragile(Constant):
        def learn(self, oracle):
            if Balance(1e-3).learn(oracle).hypothesis.threshold < 0.6:
                raise RuntimeError("too noisy")
            return super().learn(oracle)

    row = verify_robustness(Fragile(LINE.target), LINE, rates=[0, 0.3], **QUICK).finding()
    assert row["verdict"] == "not tolerant"
    assert row["note"] == "6 of 23 trials raised: RuntimeError: too noisy"
    with pytest.raises(ValueError, match="Every trial raised RuntimeError"):
        verify_robustness(Fragile(LINE.target), LINE, rates=[0.3], **QUICK)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"noise": "masart"}, "Did you mean 'massart'"),
        ({"noise": np.zeros(9)}, "noisy_labels="),
        ({"noise": "boundary"}, "Halfspace"),
        ({"noise": lambda rate: rate}, "not a noise model"),
        ({"rates": [0.5]}, r"\[0, 0.5\)"),
        ({"rates": 0.3}, "list of rates"),
        ({"goal": "best"}, "target"),
        ({"bound": 0.2}, "Raise the bound"),
        ({"bound": 0.45, "known": True}, "leave out"),
        ({"baselines": {"b": Halfspace([1])}}, "scikit-learn classifier"),
        ({"baselines": {"b": LogisticRegression()}, "baseline_samples": 1e12}, "baseline_samples"),
        ({"oracle": SampleOracle}, "no parameter 'model'"),
        ({"oracle": ExactOracle, "samples": 9}, "no parameter 'samples'"),
        ({"oracle": lambda inputs, target, model: ExactOracle(inputs, target)}, "meet no noise"),
        ({"oracle": ExactOracle(CUBE.inputs)}, "each trial needs its own"),
        ({"trials": 10**9}, "limit"),
    ],
)
def test_bad_requests_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        verify_robustness(ConjunctionLearner(), CUBE, **options)


def test_a_pass_on_one_instance_says_so_and_the_search_overturns_it():
    world = World(Gaussian.correlated(3, 0.5), Halfspace([1, -2, 0.5], 0.3))
    options = {"noise": "massart", "rates": [0.3], "samples": 5000, "epsilon": 0.08}
    [usual] = verify_robustness(LogisticRegression(), world, search=False, **options).verdicts
    assert usual.held
    assert usual.claim == "LogisticRegression tolerates one instance of massart noise"
    found = verify_robustness(LogisticRegression(), world, **options)
    assert found.finding()["verdict"] == "not tolerant"
    assert len({row["error"] for row in found.trials}) == len(found.trials)  # Fresh examples.
    replay = verify_robustness(
        LogisticRegression(), world, **options | {"noise": found.worst("massart")}
    )
    assert (replay.finding()["verdict"], replay.finding()["against"]) == (
        "not tolerant",
        "one instance",
    )


@pytest.mark.parametrize(
    ("oracle", "samples", "spent"),
    [(ExactOracle, None, 0), (TableOracle, 500, 500), (OracleWrapper, 500, 500)],
)
def test_any_oracle_meets_the_noise(oracle, samples, spent):
    found = verify_robustness(
        Balance(1e-4), LINE, oracle=oracle, samples=samples, rates=[0.4], find_samples=False
    )
    assert found.finding()["verdict"] == "not tolerant"
    assert found.trials[0]["samples"] == spent


def test_a_scenario_sweeps_its_own_noise_and_goal(cli, tmp_path):
    path = tmp_path / "own.toml"
    path.write_text("""
        kind = "robustness"
        trials = 4
        delta = 0.4
        confidence = 0.7
        rates = [0.1]
        samples = 1e4
        epsilon = "$limit"
        find_samples = false
        grid = { limit = [0.3, 1e-4] }
        noise = { steep = { type = "TsybakovNoise", alpha = 0.8 } }
        world.inputs = { type = "Gaussian.correlated", dimension = 2 }
        world.target = { type = "random_halfspace" }
        learners = { gradient = { type = "NoiseBlindLearner" } }
    """)
    status, _, errors = cli("run", path, "--out", tmp_path / "out")
    assert status == 0, errors
    findings = load_results(tmp_path / "out").tables["findings"]
    assert [(row["_epsilon"], row["verdict"]) for row in findings] == [
        (0.3, "tolerant"),
        (1e-4, "not tolerant"),
    ]


def test_baselines_are_judged_when_nothing_else_is(tmp_path):
    constant = {"constant": DummyClassifier()}
    found = verify_robustness({}, CUBE, baselines=constant, rates=[0], samples=50)
    assert [(verdict.held, verdict.found) for verdict in found.verdicts] == [
        (False, "not tolerant")
    ]
    found.save(str(tmp_path))
    assert (tmp_path / "results.csv").exists()
