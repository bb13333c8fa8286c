"""The scenario format, through the command line and the library."""

import tomllib

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from sqlearn.experiments import load_scenario, run_scenario
from sqlearn.experiments.expectations import Expectation
from tests.experiments.conftest import SCENARIO

BISECTION = """
from oracles import Halfspace, Query
from sqlearn import Fit

class Bisection:
    def __init__(self, rounds):
        self.rounds = rounds

    def learn(self, oracle):
        low, high = -3.0, 3.0
        for _ in range(self.rounds):
            middle = (low + high) / 2
            bias = Query(lambda x, y: (x[:, 0] > middle) - y, (0,), 0.02, bounds=(-1, 1))
            [answer] = oracle.ask([bias])
            low, high = (middle, high) if answer.value > 0 else (low, middle)
        return Fit(Halfspace([1, 0], middle))
"""


def test_a_run_prints_its_table_and_writes_a_row_for_each_trial(scenario, cli, rows, tmp_path):
    status, out, _ = cli("run", scenario())
    assert status == 0
    assert "held: mean error <= 0.1" in out
    saved = rows(tmp_path / "results" / "small")
    assert [(r["rate"], r["trial"]) for r in saved] == [
        ("0.1", "0"),
        ("0.1", "1"),
        ("0.3", "0"),
        ("0.3", "1"),
    ]
    assert len({row["hypothesis"] for row in saved}) == 4


def test_the_seed_fixes_the_results(scenario):
    def errors(seed):
        return [row["error"] for row in run_scenario(load_scenario(scenario(), seed=seed)).trials]

    assert errors(1) == errors(1) != errors(2)


def test_a_failed_expectation_exits_with_1(scenario, cli):
    status, out, _ = cli("run", scenario("at_most = 0.1", "at_least = 0.4"))
    assert (status, "FAILED" in out) == (1, True)


def test_a_users_multi_round_learner_runs(scenario, tmp_path):
    (tmp_path / "mine.py").write_text(BISECTION)
    path = scenario(
        '"CoverLearner"\nepsilon = 0.1',
        '"mine:Bisection"\nrounds = 7',
        '"random_halfspace"',
        '"Halfspace", weights = [1, 0], threshold = 0.7',
    )
    results = run_scenario(path)
    assert results.held
    assert {row["rounds"] for row in results.trials} == {7}


def test_a_trial_that_raises_is_recorded_and_the_rest_go_on(scenario, tmp_path):
    (tmp_path / "mine.py").write_text("def measure(n):\n    return {'error': 0.01 / n}\n")
    text = 'kind = "measure"\ngrid.n = [1, 0, 2]\nmeasure = { type = "mine:measure", n = "$n" }\n'
    results = run_scenario(scenario(text=text + SCENARIO[SCENARIO.index("[[expect]]") :]))
    assert [row.get("error") for row in results.trials] == [0.01, None, 0.005]
    assert results.trials[1]["failure"].startswith("ZeroDivisionError")
    assert not results.held
    assert not run_scenario(scenario(text=text)).held


def test_a_scenario_reads_a_csv_file(scenario, tmp_path):
    x = np.random.default_rng(0).normal(size=(3000, 3)).round(3)
    lines = [f"{a};{b};{c};{'yes' if a > b else 'no'}" for a, b, c in x]
    (tmp_path / "rows.csv").write_text("\n".join(["A;B;C;Sick", *lines]))
    world = SCENARIO[SCENARIO.index("inputs =") : SCENARIO.index("[oracles")]
    path = scenario(
        world,
        'file = "rows.csv"\nlabel = "sick"\nfeatures = ["a", "b"]\n',
        "NoisyOracle",
        "TableOracle",
        "[0.1, 0.3]",
        "[0.1]",
    )
    assert run_scenario(path).held


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("trials", "trails", "'trails'"),
        ("trials = 2", "trials = 0", "trials=0"),
        ("trials = 2", "trials = 1e9", "limit of 1,000,000 trials"),
        ("trials = 2", "trials = ", "line 2"),
        ("trials = 2", 'kind = "lern"', "Did you mean 'learn'"),
        ("trials = 2", "format = 2", "upgrade"),
        ("trials = 2", "a = " + "[" * 2000 + "]" * 2000, "nest deeper"),
        ("trials = 2", "#" * 2**20, "larger than the limit"),
        ("epsilon = 0.1", "epsilom = 0.1", "learners.cover: unknown key 'epsilom'. Did you mean"),
        ("epsilon = 0.1", 'epsilon = "small"', "epsilon='small'"),
        ("CoverLearner", "CoverLerner", "Did you mean 'CoverLearner'"),
        ("CoverLearner", "os:system", "no file os.py"),
        ("CoverLearner", "sqlearn.output:write_text", "no file"),
        ("[0.1, 0.3]", "[0.1, 0.7]", "oracles.noisy: rate=0.7"),
        ('"$rate"', '"$rat"', "grid.rate is not used"),
        ("visible = 1", "visible = 3", "visible=3"),
        ("dimension = 2", "dimension = 1e12", "dimension="),
        ("at_most = 0.1", "", "cannot fail"),
        ("at_most = 0.1", 'at_most = 1\nwhere.oracle = "nosy"', "matches no row"),
        ('column = "error"', 'column = "eror"', "Did you mean 'error'"),
    ],
    ids=lambda text: text[:20],
)
def test_bad_input_is_named_and_exits_with_2(scenario, cli, old, new, message):
    status, _, err = cli("run", scenario(old, new))
    assert status == 2
    assert message in err


VALUES = st.sampled_from(
    [
        "0",
        "-1",
        "1e308",
        "nan",
        "true",
        '""',
        '"$rate"',
        "[]",
        "[[1]]",
        "{}",
        '{type = "Box"}',
        "{type = 1}",
        "1979-05-27",
        '"Halfspace"',
        "[{a = 1}]",
        "10000000000000000000000",
    ]
)


@settings(max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(data=st.data())
def test_any_edit_gives_a_plan_or_a_clear_error(scenario, data):
    pieces = SCENARIO.replace(", ", ", \0").replace("\n", "\n\0").replace(" }", "\0 }").split("\0")
    index = data.draw(st.sampled_from([i for i, piece in enumerate(pieces) if " = " in piece]))
    key, _, old = pieces[index].rpartition(" = ")
    pieces[index] = f"{key} = {data.draw(VALUES)}{old[len(old.rstrip(', ' + chr(10))) :]}"
    path = scenario(text="".join(pieces))
    try:
        planned, message = load_scenario(path).plan(), None
    except ValueError as error:
        planned, message = [], str(error)
    if message is None:
        assert len(planned) % tomllib.loads(path.read_text())["trials"] == 0
    else:
        assert message.startswith(("small.toml", "world", "oracles", "learners", "expect", "The"))


@pytest.mark.parametrize(
    ("keys", "held"),
    [
        ({"at_most": 10}, True),
        ({"at_most": 10, "statistic": "max"}, False),
        ({"at_most": 10, "share": 0.5}, True),
        ({"at_most": 10, "share": 0.6}, False),
        ({"at_least": 2, "where": {"n": 3}}, True),
        ({"equals": 1, "where": {"n": 1}}, True),
        ({"statistic": "slope", "against": "n", "at_least": 1.99, "at_most": 2.01}, True),
        ({"statistic": "slope", "against": "n", "at_most": 1.9}, False),
    ],
)
def test_expectations_hold_for_every_setting(keys, held):
    trials = [{"n": n, "cost": cost} for n, cost in [(1, 1), (1, 1), (3, 6), (3, 12)]]
    assert Expectation(column="cost", **keys).judge({"trials": trials}, ["n"]).held is held


@pytest.mark.parametrize("name", ["noise_rate", "learner"])
def test_a_swept_value_cannot_pass_for_a_result(scenario, cli, name):
    status, _, err = cli("run", scenario("rate = [", f"{name} = [", "$rate", f"${name}"))
    assert (status, "would clash" in err) == (2, True)


def test_a_key_of_endless_parts_is_refused_before_it_is_parsed(scenario):
    with pytest.raises(ValueError, match="nest deeper"):
        load_scenario(scenario(text='a."b".' * 100_000 + "c = 1"))


def test_mending_an_expectation_keeps_the_saved_trials(scenario, tmp_path):
    with pytest.raises(ValueError, match="no column 'eror'"):
        run_scenario(scenario('"error"', '"eror"'), out=tmp_path / "out")
    counts = []
    run_scenario(scenario(), out=tmp_path / "out", progress=lambda done, _: counts.append(done))
    assert counts == [4]


def test_mistakes_in_a_users_learner_are_named(scenario, cli, tmp_path):
    (tmp_path / "mine.py").write_text(
        "from sqlearn import Fit\n"
        "class Signs:\n"
        "    def learn(self, oracle): return Fit(self)\n"
        "    def predict(self, x): return 2 * (x[:, 0] > 0) - 1\n"
        "def broken(): raise RuntimeError('not yet')\n"
    )
    cover = '"CoverLearner"\nepsilon = 0.1'
    [row, *_] = run_scenario(scenario(cover, '"mine:Signs"')).trials
    assert "holds the label -1" in row["failure"]
    status, _, err = cli("run", scenario(cover, '"mine:broken"'))
    assert (status, "RuntimeError: not yet" in err) == (2, True)
