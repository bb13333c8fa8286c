from sqlearn.experiments import run_scenario

SCENARIO = """
trials = 1

[world]
inputs = { type = "Gaussian.correlated", dimension = 2, correlation = 0.5 }
target = { type = "random_halfspace" }

[oracles]
whole = { type = "DatabaseOracle", samples = 5000 }
fragments = { type = "DatabaseOracle", samples = 20000, visible = 1 }

[oracles.private]
type = "PrivateOracle"
privacy = [1.0, 1e-6]
oracle = { type = "DatabaseOracle", samples = 50000 }

[learners]
likelihood = { type = "LikelihoodLearner" }

[[expect]]
column = "error"
at_most = 0.1
"""


def test_a_scenario_names_it_alone_or_wrapped(tmp_path):
    (path := tmp_path / "database.toml").write_text(SCENARIO)
    results = run_scenario(path)
    assert results.held, results.trials
    assert len(results.trials) == 3
