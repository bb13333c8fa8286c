"""Smooth effects: their bands, what they cost when the truth is straight, and what they gain."""

import time
import warnings

import numpy as np
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import SplineTransformer, StandardScaler

from benchmarks.harness import load_table, main, report
from oracles import CountsOracle, TableOracle
from sqlearn import FragmentClassifier, LikelihoodLearner
from tests.likelihood.worlds import count_table, fragments, gaussian_rows, logistic_labels

SEED, TRIALS = 100, 40
SHAPES = {
    "straight": (lambda z: z, lambda x: 0.6 * x),
    "U-shaped": (lambda z: z, lambda x: 0.3 * x**2),
    "wave": (lambda z: z, lambda x: 0.7 * np.sin(1.8 * x)),
    "logarithm of a skewed feature": (lambda z: np.exp(0.7 * z), np.log),
}
"""How the first feature is made from a normal one, and its effect."""


def counted(x, y, reference, _rng):
    cuts = np.quantile(reference, [0.05, 0.15, 0.3, 0.5, 0.7, 0.85, 0.95], axis=0).T
    tables = [count_table(x, y, (c,), [edges]) for c, edges in enumerate(cuts)]
    return CountsOracle(tables, reference=reference, shared_rows=np.full((4, 4), len(y)))


def shown(visible):
    return lambda x, y, reference, rng: TableOracle(
        fragments(x, rng, visible), y, reference=reference
    )


DESIGNS = {
    "complete rows": (4_000, shown(4)),
    "half of each row": (8_000, shown(2)),
    "fragments": (20_000, shown(1)),
    "counts in 8 bands": (5_000, counted),
}


def bands(_options):
    """Four features with correlation 0.5, the first smooth; 20,000 reference rows."""
    for design, (size, oracle_of) in DESIGNS.items():
        for shape, (made, effect) in SHAPES.items():
            rng, covered, errors, stopped = np.random.default_rng(SEED), [], [], 0
            for _ in range(TRIALS):
                x, reference = (gaussian_rows(rows, 4, rng) for rows in (size, 20_000))
                x[:, 0], reference[:, 0] = made(x[:, 0]), made(reference[:, 0])
                y = logistic_labels(effect(x[:, 0]) + x[:, 1:] @ [0.5, -0.4, 0.3] - 0.7, rng)
                oracle = oracle_of(x, y, reference, rng)
                fit = LikelihoodLearner(smooth=[0]).learn(oracle)
                curve, stopped = fit.score.effects[0], stopped + (fit.status != "converged")
                truth = effect(np.array(curve.edges)) - effect(curve.edges[curve.baseline])
                pairs = zip(curve.weights, truth, strict=True)
                covered += [w.low <= true <= w.high for w, true in pairs if w.low is not None]
                values = reference[:, 0]
                fitted = curve.log_odds(values)
                bend = fitted - np.polyval(np.polyfit(values, fitted, 1), values)
                errors.append((np.std(fitted - effect(values)), np.std(bend)))
            error, bend = np.sqrt(np.mean(np.square(errors), axis=0))
            report(f"{design}, {shape}: coverage", np.mean(covered), at_least=0.9)
            report(f"{design}, {shape}: error in log odds", error)
            report(f"{design}, {shape}: fits that did not converge", stopped, at_most=0)
            if shape == "straight":
                report(f"{design}, {shape}: departure from a line", bend, at_most=0.05)


def real_tables(options):
    """Test log loss with every feature smooth. Half of a table trains; a quarter is a reference."""
    for name in ("magic", "htru2") if options.data else ():
        _, x, y = load_table(options.data, name)
        rng, every = np.random.default_rng(SEED), list(range(x.shape[1]))
        train, survey, test = np.split(rng.permutation(len(y)), [len(y) // 2, 3 * len(y) // 4])
        tuned = LogisticRegressionCV(Cs=np.logspace(-2, 3, 6), scoring="neg_log_loss", max_iter=999)
        splines = SplineTransformer(n_knots=12, knots="quantile", extrapolation="linear")
        models = {
            "logistic regression": (make_pipeline(StandardScaler(), LogisticRegression()), None),
            "scikit-learn's splines, tuned": (make_pipeline(splines, tuned), None),
            "smooth": (FragmentClassifier(smooth=every), None),
        }
        for design, visible in (("half of each row", len(every) // 2), ("fragments", 1)):
            models[f"{design}, linear"] = FragmentClassifier(x[survey]), visible
            models[f"{design}, smooth"] = FragmentClassifier(x[survey], smooth=every), visible
        for title, (model, visible) in models.items():
            seen = fragments(x[train], np.random.default_rng(SEED), visible or len(every))
            start = time.process_time()
            with warnings.catch_warnings(action="ignore"):
                model.fit(seen, y[train])
                seconds, risks = time.process_time() - start, model.predict_proba(x[test])
            report(f"{name}, {title} ({seconds:.2f} s)", log_loss(y[test], risks))


if __name__ == "__main__":
    main(bands, real_tables)
