"""Time every learner, oracle, distribution and command: small, usual, and ten times that."""

import functools
import subprocess
import sys
import tempfile
from pathlib import Path

import duckdb
import numpy as np
from scipy import stats

import oracles as o
import sqlearn as sq
from benchmarks.harness import main, timed
from sqlearn.geometry import dichotomies, separate

ROWS = (10**3, 10**5, 10**6)
EDGES = [np.linspace(-2, 2, 15)]


def line(name, unit, sizes, prepare, check=None):
    """``prepare(size)`` gives the call to time. The smallest runs first once, to load modules."""
    prepare(sizes[0])()
    entries = []
    for size in sizes:
        seconds, result = timed(prepare(size))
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


def commands(options):
    """Whole processes, on CSV files with ten features."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)

        def command(*arguments):
            words = [sys.executable, "-m", "sqlearn", *map(str, arguments)]
            return lambda: subprocess.run(words, cwd=folder, check=True, capture_output=True)

        def save(file, x, **more):
            columns = {f"x{i}": column.copy() for i, column in enumerate(x.T)} | more  # noqa: F841
            duckdb.sql("FROM columns").write_csv(str(folder / file))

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


if __name__ == "__main__":
    main(learners, oracles, distributions, functions, commands)
