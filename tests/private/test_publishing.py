"""``tabulate --privacy``, and fits to its counts."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import chi2

from oracles import CountsOracle, CountTable, Gaussian, Partition
from oracles.backends.private.accountant import total_rho
from sqlearn import LikelihoodLearner
from sqlearn.cells.score import sigmoid
from tests.margins import FALSE_ALARM, most_failures

INPUTS, WEIGHTS = Gaussian.correlated(2, 0.4), np.array([1.0, -0.7])
TABULATE = ("tabulate", "site.csv", "--label", "y", "--out", "counts.csv")
PRIVATE = (*TABULATE, "--reference", "public.csv", "--privacy", "1")


def rows(size, rng):
    x = INPUTS.sample(size, rng=rng)
    return x, (rng.random(size) < sigmoid(x @ WEIGHTS - 1)).astype(int)


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x, y = rows(8000, rng := np.random.default_rng(0))
    pd.DataFrame(INPUTS.sample(3000, rng=rng), columns=["a", "b"]).to_csv("public.csv", index=False)
    frame = pd.DataFrame(x, columns=["a", "b"]).assign(y=np.where(y, "Yes", "No"))
    frame.to_csv("site.csv", index=False)
    return frame


def test_counts_carry_the_noise_that_they_declare_and_can_be_fitted(site, cli):
    assert cli(*PRIVATE)[0] == 0
    noisy = pd.read_csv("counts.csv").dropna(subset="noise_sd")
    assert np.allclose(noisy.noise_sd, (2.5 / total_rho(1, 1e-6)) ** 0.5, rtol=1e-3)
    bands = noisy.fillna({"low": -np.inf, "high": np.inf}).itertuples()
    inside = np.array([site[b.feature].between(b.low, b.high, "left") for b in bands], dtype=int)
    noise = (
        noisy[["negatives", "positives"]].to_numpy() - inside @ pd.get_dummies(site.y).to_numpy()
    )
    low, high = chi2.ppf([FALSE_ALARM, 1 - FALSE_ALARM], noise.size)
    assert low < np.square(noise / noisy.noise_sd[0]).sum() < high
    status, text, _ = cli("fit", "counts.csv", "--reference", "public.csv")
    assert status == 0
    assert "privacy noise" in text


def test_only_counts_differ_between_neighbours(site, cli):
    site["b"], layouts = np.nan, []
    for first in ([0.0, np.nan, "No"], [3.0, 0.5, "YES"]):  # The one row that shows b.
        site.iloc[0] = first
        site.to_csv("site.csv", index=False)
        assert cli(*PRIVATE)[0] == 0
        layouts.append(pd.read_csv("counts.csv").drop(columns=["negatives", "positives", "shared"]))
    pd.testing.assert_frame_equal(*layouts)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--privacy", "1"], "Add --reference"),
        (["--privacy", "1", "--reference", "site.csv"], "is the data"),
        (["--privacy", "1", "--reference", "part.csv"], "repeats the private rows"),
        (["--privacy", "0", "--reference", "public.csv"], "epsilon"),
        (["--privacy-delta", "1e-9"], "adds no noise"),
    ],
)
def test_what_would_leak_writes_nothing(site, cli, tmp_path, options, message):
    site[1000:2000].to_csv("part.csv", index=False)
    status, _, errors = cli(*TABULATE, *options)
    assert (status, (tmp_path / "counts.csv").exists()) == (2, False)
    assert message in errors


def test_a_negative_count_needs_declared_noise(site, cli, tmp_path):
    lines = "feature,low,high,negatives,positives,noise_sd\na,,0,900,-3,{0}\na,0,,600,400,{0}\n"
    for noise, expected in ("5", 0), ("", 2), ("-5", 2), ("900", 2):
        (tmp_path / "counts.csv").write_text(lines.format(noise))
        assert cli("fit", "counts.csv", "--reference", "public.csv")[0] == expected


@pytest.mark.parametrize("declared", [True, False])
def test_intervals_allow_for_the_noise_only_if_it_is_declared(declared):
    # Undeclared noise misses 3 times in 10, which takes this many runs to tell from 1 in 20.
    rng, runs, misses, edges = np.random.default_rng(0), 200, 0, [[-1, 0, 1]]
    for _ in range(runs):
        (x, y), tables = rows(20_000, rng), []
        for c in range(2):
            counts = Partition((c,), edges).count(x[:, [c]], y) + rng.normal(0, 200, (4, 2))
            noise = 200**2 * declared
            tables.append(CountTable((c,), edges, np.abs(counts), added_variance=noise))
        oracle = CountsOracle(tables, reference=INPUTS)
        try:
            [weight] = LikelihoodLearner(rng=0).learn(oracle).score.effects[0].weights
            misses += not weight.low < WEIGHTS[0] < weight.high
        except ValueError:
            misses += 1
    assert (misses <= most_failures(runs, 0.05, 1e-6)) == declared
