"""Verdicts on a user's table, in the library and from the command line."""

import shlex

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LinearRegression, SGDClassifier
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

from oracles import ClassFlips, ExactOracle, TableOracle
from oracles.interface import OracleWrapper
from sqlearn import LikelihoodLearner, load_results, verify_robustness
from sqlearn.experiments import run_scenario
from sqlearn.experiments.robustness.subjects import Subject
from sqlearn.experiments.robustness.table import LabelledTable
from tests.margins import margin
from tests.reports.examples import Parsed

NAMES = np.array(["ash", "elm", "oak"])
Y = NAMES[np.arange(1500) % 3]
X = np.random.default_rng(0).normal(size=(1500, 3)) + 8 * np.eye(3)[np.arange(1500) % 3]
FRAME = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "soil": np.where(Y == "oak", "clay", "sand")})
TREE, BAYES = "sklearn.tree:DecisionTreeClassifier", "sklearn.naive_bayes:GaussianNB"
ONCE = {"rates": [0.3], "trials": 1}


@pytest.fixture
def spy():
    class Spy(ClassifierMixin, BaseEstimator):
        fitted, scored = [], []

        def fit(self, X, y):
            self.fitted.append((X, y))
            return self

        def predict(self, X):
            self.scored.append(X)
            return np.repeat(self.fitted[0][1][0], len(X))

    return Spy


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = FRAME.assign(id=np.arange(len(Y)), tree=Y, guess=np.where(Y == "ash", "elm", Y))
    rows.loc[::50, "a"] = np.nan
    rows.to_csv("trees.csv", index=False)
    return ["verify", "trees.csv", "--label", "tree", "--ignore", "guess", "--rates", "0,0.3"]


def test_a_model_that_averages_passes_and_one_that_memorises_fails():
    models = {"bayes": GaussianNB(), "tree": DecisionTreeClassifier}
    found = verify_robustness(models, (X, Y), rates=[0, 0.3])
    assert [(each.claim, each.held) for each in found.verdicts] == [
        ("bayes tolerates uniform noise on this table", True),
        ("tree tolerates uniform noise on this table", False),
    ]
    assert [row["trials"] for row in found.tables["curves"]] == [18, 18, 18, 6]
    text = repr(found)
    assert text.index("held: bayes") < text.index("same 1,500 rows") < text.index("findings")


def test_noise_reaches_only_the_training_rows_and_the_clean_fit_is_shared(spy):
    rows, noise = np.arange(len(Y))[:, None], ["uniform", "pair"]
    verify_robustness(spy(), (rows, Y), noise=noise, rates=[0, 0.3], trials=2)
    assert len(spy.fitted) == 2 * (1 + 2)
    for (train, y), test in zip(spy.fitted, spy.scored, strict=True):
        assert sorted([*train[:, 0], *test[:, 0]]) == list(range(len(Y)))
        assert np.unique(Y[test[:, 0]], return_counts=True)[1].tolist() == [150] * 3
        flipped = np.mean(y != Y[train[:, 0]])
        assert flipped == 0 or abs(flipped - 0.3) < margin(len(y))
    assert sum((y == Y[train[:, 0]]).all() for train, y in spy.fitted) == 2
    assert len({train.tobytes() for train, _ in spy.fitted}) == 2


@pytest.mark.parametrize("noise", ["uniform", "boundary", "attribute", "malicious"])
def test_a_frame_keeps_its_names_and_types_and_its_test_rows(noise, spy):
    frame = FRAME.astype({"soil": "category"}).assign(count=np.arange(len(Y)) % 7)
    found = verify_robustness(
        spy(), frame.assign(tree=Y), label="Tree", noise=noise, search=False, **ONCE
    )
    (_, clean), (rows, noisy) = spy.fitted
    assert rows.dtypes.equals(frame.dtypes)
    assert not (rows.equals(frame.loc[rows.index]) and (noisy == clean).all())
    assert spy.scored[1].equals(frame.drop(rows.index))
    assert found.finding()["against"] == ("one instance" if noise == "malicious" else None)


def test_pipelines_sparse_rows_and_sq_learners_are_subjects():
    encoder = make_column_transformer((OneHotEncoder(), ["soil"]), remainder="passthrough")
    cases = [
        (make_pipeline(encoder, GaussianNB()), (FRAME, list(Y))),
        (MultinomialNB(), (scipy.sparse.coo_matrix(X.clip(0)), Y)),
        (LikelihoodLearner, (FRAME[["a", "b"]], Y == "ash")),
    ]
    for model, table in cases:
        [row] = verify_robustness(model, table, **ONCE).trials
        assert row["clean_error"] < 1 / 3 - margin(450)  # Guessing gives at least a third.


def test_a_model_gets_numbers_as_they_are_and_an_indicator_for_all_but_the_commonest_level():
    columns = {"n": [1, 3, 3, None], "flag": [True, True, True, False], "soil": [*"aba", None]}
    frame = pd.DataFrame({name: values * 5 for name, values in columns.items()})
    table = LabelledTable.of(frame, [0, 1] * 10)
    assert table.in_form("numbers", {})[:4].tolist() == [[1, 1, 0], [3, 1, 1], [3, 1, 0], [3, 0, 0]]
    assert np.isnan(table.in_form("numbers with gaps", {})[3]).tolist() == [True, False, False]


def test_a_classifiers_own_epsilon_is_left_alone():
    assert Subject(SGDClassifier, epsilon=0.3).example.epsilon == SGDClassifier().epsilon


def test_recorded_labels_and_a_matrix_are_tried_at_their_own_rates():
    recorded = np.where(Y == "ash", "elm", Y)
    matrix = [[0.9, 0.1, 0], [0, 1, 0], [0, 0, 1]]
    found = verify_robustness(GaussianNB(), (X, Y), noise=matrix, noisy_labels=recorded)
    assert [(row["noise"], row["rate"]) for row in found.tables["curves"]] == [
        ("matrix", 0.1),
        ("recorded", 0.3333),
    ]
    assert [each.held for each in found.verdicts] == [True, False]
    assert found.tables["curves"][1]["loss"] == pytest.approx(1 / 3)  # It never says "ash".


def test_a_model_with_nothing_to_lose_is_called_out():
    found = verify_robustness(DummyClassifier(), (X, Y), rates=[0.3])
    assert "no better than the commonest label" in found.finding()["note"]


def test_an_oracle_of_ones_choice_stands_between_the_rows_and_the_learner():
    inner = []
    table = X[:, :2], Y == "ash"

    def wrapper(oracle):
        inner.append(oracle)
        return OracleWrapper(oracle)

    verify_robustness(LikelihoodLearner, table, oracle=wrapper, **ONCE)
    assert [(type(each), each.noise.bound) for each in inner] == [(TableOracle, 0.3)] * 2
    with pytest.raises(ValueError, match="must take X and y"):
        verify_robustness(LikelihoodLearner, table, oracle=ExactOracle, **ONCE)


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        ((X, Y[1:]), {}, "1,499 labels"),
        ((X[:9], Y[:9]), {}, "at least 20 rows"),
        ((X, X[:, 0]), {}, "cut it into classes"),
        (X, {}, r"a pair \(X, y\)"),
        (FRAME, {}, "no column 'label'"),
        ((X, Y), {"goal": "opt"}, "for a world"),
        ((X, Y), {"samples": 0}, "samples=0"),
        ((X, Y), {"noisy_labels": Y[1:]}, "one for each"),
        ((X, Y), {"noisy_labels": ["fir"] * len(Y)}, "'fir'"),
        ((X, Y), {"noise": ClassFlips(0.1, 0.2)}, "for 2 classes"),
        ((X, Y), {"baselines": {"line": LinearRegression()}}, "predicts numbers"),
    ],
)
def test_bad_tables_are_refused(table, options, message):
    with pytest.raises(ValueError, match=message):
        verify_robustness(GaussianNB(), table, **options)


def test_the_command_suits_ci_and_its_page_repeats_it(cli, file, tmp_path):
    status, out, _ = cli(*file, "--model", BAYES, "--model", f"{TREE}(max_depth=None)")
    assert status == 1
    assert "FAILED: DecisionTreeClassifier(max_depth=None) tolerates uniform" in out
    assert "'id'" in out
    folder = tmp_path / "results/verify-trees"
    page = Parsed((folder / "report.html").read_text(encoding="utf-8"))
    assert page.text.index("up to 0.3") < page.text.index("FAILED")
    [command] = [text for text in page.texts if text.startswith("sqlearn verify")]
    assert "Resuming: 120 of 120" in cli(*shlex.split(command)[1:])[2]
    assert "different scenario" in cli(*file, "--model", BAYES)[2]


def test_a_cut_run_resumes_on_workers_with_the_same_instance(cli, file, tmp_path):
    (tmp_path / "mine.py").write_text(
        "from sklearn import compose, impute, naive_bayes, pipeline\n"
        "known = compose.make_column_transformer((impute.SimpleImputer(), ['a', 'b']))\n"
        "class Own(naive_bayes.GaussianNB): pass\n"
        "model = pipeline.make_pipeline(known, Own())"
    )
    command = [*file, "--model", "mine:model", "--noise", "class-conditional", "--out", "out"]

    def trials(*more):
        assert cli(*command, "--rates", "0.1", *more)[0] == 0
        return [row | {"seconds": 0} for row in load_results("out").trials]

    whole, journal = trials(), tmp_path / "out/trials.jsonl"
    assert ["_search_fits" in row for row in whole] == [True] + [False] * 17
    journal.write_text("".join(journal.read_text().splitlines(keepends=True)[:15]))
    assert trials("--jobs", 2) == whole


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--model", "sklearn.tree:Tre"], "Tre"),
        (["--model", "nowhere:Model"], "nowhere"),
        (["--model", f"{TREE}(depth=3)"], "max_depth"),
        (["--model", f"{TREE}(max_depth=-1)", "--trials", 2], "Every trial raised"),
        (["--model", f"{TREE}(max_depth=print(1))"], "plain values"),
        (["--model", TREE, "--noise", "unifrom"], "Did you mean 'uniform'"),
        (["--model", TREE, "--rates", "30%"], "must be numbers"),
        (["--model", TREE, "--label", "tre"], "Did you mean 'tree'"),
        (["--model", TREE, "--noisy-label", "tree"], "two columns"),
    ],
)
def test_the_command_refuses_bad_input(cli, file, arguments, message):
    status, _, errors = cli(*file, *arguments)
    assert (status, message in errors) == (2, True), errors


def test_a_scenario_may_name_a_file(file, tmp_path):
    (tmp_path / "s.toml").write_text(f"""
        kind = "robustness"
        trials = 30
        stop_early = true
        rates = [0.3]
        world = {{ file = "trees.csv", label = "tree", ignore = ["guess"] }}
        learners.tree.type = "{TREE}"
    """)
    found = run_scenario("s.toml")
    assert (found.tables["findings"][0]["verdict"], len(found.trials)) == ("not tolerant", 6)
