"""CPU time of every learner, oracle, distribution and command: small, usual and ten times that."""

import contextlib
import functools
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import duckdb
import numpy as np
from scipy import stats
from sklearn.linear_model import LogisticRegression

import oracles as o
import sqlearn as sq
from benchmarks.harness import main
from sqlearn import theory
from sqlearn.geometry import dichotomies, separate

ROWS = (10**3, 10**5, 10**6)
EDGES = [np.linspace(-2, 2, 15)]


def clock():
    """CPU seconds so far, with those of finished commands."""
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


def line(name, unit, sizes, prepare, check=None):
    """``prepare(size)`` gives the call to time. The smallest runs first once, to load modules."""
    prepare(sizes[0])()
    entries = []
    for size in sizes:
        call = prepare(size)
        start = clock()
        result = call()
        seconds = clock() - start
        note = "" if check is None else f" ({check(size, result)})"
        entries.append(f"{size:g}: {seconds:.3g} s{note}")
    print(f"| {name} | {unit} | {' | '.join(entries)} |", flush=True)


@functools.cache
def gaussian_world(d):
    inputs = o.Gaussian.correlated(d, 0.6)
    return o.World(inputs, o.random_halfspace(inputs, rng=d))


def fragments(rows, d=10):
    rng = np.random.default_rng(rows)
    x, y = gaussian_world(d).sample(rows, rng=rng)
    shown = rng.integers(d, size=(rows, 1)) == np.arange(d)
    return np.where(shown, x, np.nan), y ^ (rng.random(rows) < 0.1)


def whole_rows(rows, d=10):
    rng = np.random.default_rng(rows)
    x, y = gaussian_world(d).sample(rows, rng=rng)
    return x, y ^ (rng.random(rows) < 0.1)


def columns_of(x, **more):
    return {f"x{i}": column.copy() for i, column in enumerate(x.T)} | more


def learners(options):
    """Each under 20% noise, bounded by 0.3, with its error in brackets."""

    def each(name, sizes, make_world, make_learner):
        def prepare(d):
            world = make_world(d)
            learner = make_learner(world)
            noise = {"rate": 0.2, "bound": 0.3, "visible": learner.visibility, "rng": 0}
            return lambda: learner.learn(o.NoisyOracle(world.inputs, world.target, **noise))

        line(name, "d", sizes, prepare, lambda d, f: f"{make_world(d).error(f.hypothesis):.3f}")

    def rivals(world):
        return sq.PairwiseLearner([o.random_halfspace(world.inputs, rng=0), world.target])

    def cube(target):
        return lambda d: o.World(o.BooleanCube(d), target)

    def box(d):
        return o.World(o.Box([0] * d, [1] * d), o.AxisBox([0.4 / d] * d, [1 - 0.3 / d] * d))

    wide, narrow = (2, 10, 100), (2, 3, 30)
    each("CoverLearner", (2, 4, 7), gaussian_world, lambda _: sq.CoverLearner(0.05, rng=0))
    each("LikelihoodLearner", wide, gaussian_world, lambda _: sq.LikelihoodLearner(rng=0))
    each("CuttingPlaneLearner", wide, gaussian_world, lambda _: sq.CuttingPlaneLearner(0.05, rng=0))
    each("PairwiseLearner", wide, gaussian_world, rivals)
    each("GradientLearner", wide, gaussian_world, lambda _: sq.GradientLearner(0.05))
    each("NoiseBlindLearner", wide, gaussian_world, lambda _: sq.NoiseBlindLearner())
    each(
        "ConjunctionLearner",
        wide,
        cube(o.Conjunction([0], [1])),
        lambda _: sq.ConjunctionLearner(0.1),
    )
    rules = o.DecisionList([(0, 1, 1), (1, 0, 0)], 1)
    each("DecisionListLearner", narrow, cube(rules), lambda _: sq.DecisionListLearner(0.2))
    each("BoxLearner", narrow, box, lambda _: sq.BoxLearner(0.1))


def oracles(options):
    """Building the oracle at d = 10, then a round of ten cell queries or one fragment query."""
    world = gaussian_world(10)
    inputs, target = world.inputs, world.target
    cells = [o.CellQuery((i,), EDGES) for i in range(10)]

    def mean(tolerance=None):
        return [o.FragmentQuery(lambda focus, x, y: (x[:, 0] > 0) * y, tolerance=tolerance)]

    def table(rows):
        return functools.partial(o.TableOracle, *fragments(rows), reference=inputs)

    def counts(rows):
        answers = table(rows)().ask(cells)
        tables = [o.CountTable((i,), EDGES, a.frequencies * rows) for i, a in enumerate(answers)]
        return functools.partial(o.CountsOracle, tables, reference=inputs)

    def simulated(**keys):
        return lambda rows: lambda: o.NoisyOracle(inputs, target, samples=rows, rng=0, **keys)

    def asking(backend, queries):
        def prepare(rows):
            build = backend(rows)
            return lambda: build().ask(queries)

        return prepare

    backends = {
        "SampleOracle, 1-RFA": simulated(rate=0, visible=1),
        "SampleOracle, 3-RFA": simulated(rate=0, visible=3),
        "NoisyOracle, whole": simulated(rate=0.2),
        "TableOracle": table,
    }
    for name, backend in backends.items():
        line(f"{name}: cells", "rows", ROWS, asking(backend, cells))
        line(f"{name}: function", "rows", ROWS, asking(backend, mean()))
    line("CountsOracle: cells", "rows", ROWS, asking(counts, cells))
    exact = {
        "ExactOracle": lambda: o.ExactOracle(inputs, target),
        "AdversarialOracle": lambda: o.AdversarialOracle(o.ExactOracle(inputs, target)),
    }
    for name, build in exact.items():
        line(
            f"{name}: function",
            "1 / tolerance",
            (10, 10**3, 10**4),
            lambda size, build=build: lambda: build().ask(mean(1 / size)),
        )


def distributions(options):
    """Cell probabilities of many halfspaces on all four coordinates, and sampling."""
    gaussian, box = o.Gaussian.correlated(4, 0.6), o.Box([-2] * 4, [2] * 4)
    families = [
        gaussian,
        box,
        o.Segment([-2] * 4, [1, 2, 0, 2]),
        o.Polytope(gaussian.sample(12, rng=0)),
        o.Product([stats.lognorm(1)] * 4),
        o.Atoms(gaussian.sample(100, rng=0)),
        o.BooleanCube(4),
        o.Empirical(gaussian.sample(10**4, rng=0)),
        o.Mixture([gaussian, box]),
    ]
    partitions = [o.Partition((i,), EDGES) for i in range(4)]
    for inputs in families:

        def cells(count, inputs=inputs):
            rows = np.random.default_rng(0).normal(size=(count, 5))
            return lambda: inputs.positive_cells(rows[:, :4], rows[:, 4], partitions)

        name = type(inputs).__name__
        line(f"{name}: cells", "halfspaces", (1, 10**3, 10**4), cells)
        line(f"{name}: sample", "rows", ROWS, lambda n, i=inputs: lambda: i.sample(n, rng=0))


def functions(options):
    reference = gaussian_world(10).inputs.sample(10**4, rng=0)

    def fit(rows):
        return functools.partial(
            sq.FragmentClassifier(reference, noise="uniform").fit, *fragments(rows)
        )

    def predict(rows):
        return functools.partial(fit(10**4)().predict_proba, fragments(rows)[0])

    def bound(rows):
        oracle = o.TableOracle(*fragments(rows), reference=reference, rng=0)
        return lambda: sq.error_bound(oracle, gaussian_world(10).target)

    def chow(n):
        cube = o.Atoms(2 * o.BooleanCube(n).support.points - 1)
        return functools.partial(
            sq.from_chow, np.roll(cube.chow(o.random_halfspace(cube, rng=0)).value, 1)
        )

    def points(rows, d):
        return gaussian_world(d).sample(rows, rng=0)

    line("FragmentClassifier.fit", "rows", ROWS, fit)
    line("FragmentClassifier.predict_proba", "rows", ROWS, predict)
    line("error_bound", "rows", ROWS, bound)
    line("separate, d = 10", "rows", ROWS, lambda n: functools.partial(separate, *points(n, 10)))
    line(
        "dichotomies, d = 2", "points", (5, 50, 500), lambda n: lambda: dichotomies(points(n, 2)[0])
    )
    line("from_chow", "n", (4, 12, 16), chow)


def on_rows(options):
    """Ten features and 10% flips. Each time includes building the oracle."""
    inputs = gaussian_world(10).inputs
    reference = inputs.sample(10**4, rng=0)

    def each(name, work, make=whole_rows, sizes=ROWS):
        line(name, "rows", sizes, lambda rows: functools.partial(work, *make(rows)))

    def with_gaps(rows):
        x, y = whole_rows(rows)
        return np.where(np.random.default_rng(0).random(x.shape) < 0.2, np.nan, x), y

    def descend(x, y):
        oracle, w = o.TableOracle(x, y), np.zeros(10)
        step = o.QueryFamily(lambda w, x, y: x * (y - (x @ w > 0))[:, None], 10, norm=5)
        for _ in range(20):
            w = w + oracle.ask([step.at(w)])[0].value

    def likelihood(x, y):
        return sq.LikelihoodLearner(rng=0).learn(o.TableOracle(x, y, reference=reference))

    def estimator(x, y):
        return sq.FragmentClassifier(reference).fit(x, y)

    each("QueryFamily, 20 rounds", descend)
    each("RobustLearner", lambda x, y: sq.RobustLearner().learn(o.TableOracle(x, y)))
    each("RobustClassifier.fit", sq.RobustClassifier().fit)
    each("LikelihoodLearner, whole rows", likelihood)
    each("FragmentClassifier.fit, whole rows", estimator)
    each("FragmentClassifier.fit, 20% gaps", estimator, with_gaps, (10**3, 10**4, 10**5))
    for noise in ("uniform", "boundary"):
        each(f"corrupt, {noise}", functools.partial(sq.corrupt, noise=noise, rate=0.2, rng=0))


def wrappers(options):
    """Building the oracle over whole rows at d = 10, then a round of ten cell queries."""
    inputs, cells = gaussian_world(10).inputs, [o.CellQuery((i,), EDGES) for i in range(10)]

    def wrapping(wrap):
        def prepare(rows):
            table = functools.partial(o.TableOracle, *whole_rows(rows), reference=inputs)
            return lambda: wrap(table()).ask(cells, strict=False)

        return prepare

    def database(rows):
        (x, y), connection = whole_rows(rows), duckdb.connect()
        connection.register("given", columns_of(x, label=y))
        connection.execute("CREATE TABLE examples AS FROM given")

        def ask():
            with o.DatabaseOracle(
                connection, "examples", label="label", reference=inputs
            ) as oracle:
                return oracle.ask(cells, strict=False)

        return ask

    for name, wrap in {
        "PrivateOracle": functools.partial(o.PrivateOracle, privacy=(1.0, 1e-6)),
        "LocalPrivateOracle": functools.partial(o.LocalPrivateOracle, privacy=1.0),
        "ReusableOracle": o.ReusableOracle,
    }.items():
        line(name, "rows", ROWS, wrapping(wrap))
    line("DatabaseOracle, DuckDB", "rows", ROWS, database)


def research(options):
    """The searches fit logistic regression at d = 3."""
    world = gaussian_world(3)

    def verify(rows):
        keys = {"rates": [0, 0.2], "samples": rows, "search": False, "find_samples": False}
        return lambda: sq.verify_robustness(LogisticRegression(), world, **keys)

    def worst(rows):
        return lambda: sq.worst_noise(LogisticRegression(), world, samples=rows)

    def dimension(count):
        bits = count.bit_length()
        return lambda: theory.sq_dimension(theory.parities(bits), o.BooleanCube(bits))

    def histogram(d):
        inputs, target = gaussian_world(d).inputs, gaussian_world(d).target
        learner = sq.CoverLearner(0.1, loss="histogram", rng=0)
        noise = {"rate": 0.3, "bound": 0.4, "visible": 1, "rng": 0}
        return lambda: learner.learn(o.NoisyOracle(inputs, target, **noise))

    line("verify_robustness, two rates", "rows", (500, 5000, 50_000), verify)
    line("worst_noise", "rows", (500, 5000, 50_000), worst)
    line("sq_dimension", "parities", (7, 63, 1023), dimension)
    line("CoverLearner, histogram", "d", (1, 2, 3), histogram)


@contextlib.contextmanager
def workspace():
    """A folder, a way to run a command in it, and a way to save a CSV file there."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)

        def command(*arguments):
            words = [sys.executable, "-m", "sqlearn", *map(str, arguments)]

            def run():
                ended = subprocess.run(words, cwd=folder, capture_output=True, text=True)
                # Status 1 is a verdict, unless it comes with a traceback.
                assert ended.returncode in (0, 1), ended.stderr
                assert "Traceback" not in ended.stderr, ended.stderr

            return run

        def save(file, x, **more):
            duckdb.register("columns", columns_of(x, **more))
            duckdb.table("columns").write_csv(str(folder / file))

        yield folder, command, save


def commands(options):
    """Whole processes, on CSV files of fragments with ten features."""
    with workspace() as (folder, command, save):

        def sweep(trials):
            text = (Path(__file__).parent.parent / "scenarios/real-fragments.toml").read_text()
            text = text[: text.index("[[expect]]")].replace(
                "trials = 10", f"trials = {trials // 2}"
            )
            (folder / "sweep.toml").write_text(text)
            return command("run", "sweep.toml", "--restart")

        save("reference.csv", gaussian_world(10).inputs.sample(10**4, rng=0))
        for rows in ROWS:
            x, y = fragments(rows)
            save(f"{rows}.csv", x, label=y)
        known = "--label", "label", "--reference", "reference.csv"
        line("sqlearn list", "runs", (1,), lambda _: command("list"))
        line("sqlearn run", "trials", (2, 30, 300), sweep)
        line(
            "sqlearn plan",
            "runs",
            (20, 100, 1000),
            lambda n: command("plan", "swap-oracles", "--runs", n),
        )
        line(
            "sqlearn tabulate",
            "rows",
            ROWS,
            lambda n: command("tabulate", f"{n}.csv", *known, "--out", "c.csv"),
        )
        line(
            "sqlearn fit",
            "rows",
            ROWS,
            lambda n: command("fit", f"{n}.csv", *known, "--out", "m.json"),
        )
        line("sqlearn predict", "rows", ROWS, lambda n: command("predict", "m.json", f"{n}.csv"))


def row_commands(options):
    """The same, on whole rows."""
    with workspace() as (_, command, save):

        def each(name, words, sizes=ROWS):
            line(f"sqlearn {name}", "rows", sizes, lambda n: command(*words.format(n).split()))

        for rows in (*ROWS, 10**4):
            x, y = whole_rows(rows)
            save(f"{rows}.csv", x, label=y)
        each("fit, whole rows", "fit {}.csv --label label --out m.json")
        each("evaluate", "evaluate m.json {}.csv --label label")
        each("fit, robust", "fit {}.csv --label label --noise unknown --out r.json")
        verify = "verify {}.csv --label label --rates 0,0.2 --no-search --restart --model "
        each("verify", verify + "sklearn.naive_bayes:GaussianNB", (10**3, 10**4, 10**5))


if __name__ == "__main__":
    main(
        learners,
        oracles,
        distributions,
        functions,
        on_rows,
        wrappers,
        research,
        commands,
        row_commands,
    )
