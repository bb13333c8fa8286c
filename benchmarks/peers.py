"""What a skilled analyst could fit without this package.

A peer for fragments takes them, their labels and the reference, and returns its variants: a
``predict`` by name. Each comes as it is and corrected for flips, and a benchmark takes the best.
"""

import functools
import warnings

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

RIDGES = (1e-4, 1e-3, 1e-2, 1e-1)
REFITS = 3
LEAST_SIGNAL = 0.1
"""The floor on 1 - 2 rate."""


class MeanOperator:
    """Logistic regression from the reference's label-free loss and the fragments' E[y x].

    Flips shrink E[y x] by ``signal = 1 - 2 rate``. Each refit estimates that factor by how far
    the observed moment falls short of the one that the last rule's own labels would give.
    """

    def __init__(self, x, y, reference, *, ridge, refits=REFITS):
        self.scaler = StandardScaler().fit(reference)
        z = np.column_stack([self.scaler.transform(reference), np.ones(len(reference))])
        # Centred labels give the same mean with less variance.
        observed = np.nanmean((y - y.mean())[:, None] * self.scaler.transform(x), axis=0)
        penalty = np.append(np.full(x.shape[1], ridge), 0)

        def loss(w, moments):
            margins = z @ w
            value = np.logaddexp(0, margins).mean() - w @ moments + penalty @ w**2 / 2
            return value, expit(margins) @ z / len(z) - moments + penalty * w

        self.weights, self.signal = np.zeros(z.shape[1]), 1.0
        for refit in range(refits + 1):
            margins = z @ self.weights
            if refit and np.ptp(np.sign(margins)):
                own = (margins > 0) @ (margins - margins.mean()) / len(z)
                self.signal = np.clip(self.weights[:-1] @ observed / own, LEAST_SIGNAL, 1)
            self.share = np.clip(0.5 + (y.mean() - 0.5) / self.signal, 1e-3, 1 - 1e-3)
            moments = np.append(observed / self.signal, self.share)
            self.weights = minimize(loss, self.weights, (moments,), "L-BFGS-B", jac=True).x

    def predict(self, rows):
        return self.scaler.transform(rows) @ self.weights[:-1] + self.weights[-1] > 0


def strong(x, y, reference):
    return {
        f"mean operator, ridge {ridge:g}, {refits} refits": MeanOperator(
            x, y, reference, ridge=ridge, refits=refits
        ).predict
        for ridge in RIDGES
        for refits in (0, REFITS)
    }


def imputed(imputer, classifier, x, y, reference):
    """The fitted classifier's risk, as a function of complete rows."""
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        prepare = make_pipeline(StandardScaler(), imputer).fit(reference)
        classifier.fit(prepare.transform(x), y)
    return lambda rows: classifier.predict_proba(prepare[0].transform(rows))[:, 1]


def off_the_shelf(x, y, reference):
    """Gaps and flips both spoil a cut at risk 1/2, so each is also cut to match the labels' share.

    That share is taken as observed, and with the flips that `MeanOperator` estimates undone.
    """
    from cleanlab.classification import CleanLearning

    logistic = functools.partial(LogisticRegression, max_iter=1000)
    cleanlab = CleanLearning(logistic(), seed=0, find_label_issues_kwargs={"n_jobs": 1})
    boosted = HistGradientBoostingClassifier(random_state=0).fit(x, y)
    data = x, y, reference
    risks = {
        "mean imputation": imputed(SimpleImputer(), logistic(), *data),
        "iterative imputation": imputed(IterativeImputer(random_state=0), logistic(), *data),
        "boosting": lambda rows: boosted.predict_proba(rows)[:, 1],
        "cleanlab": imputed(SimpleImputer(), cleanlab, *data),
    }
    shares = {"observed": y.mean(), "corrected": MeanOperator(*data, ridge=1e-2).share}
    variants = {}
    for name, risk in risks.items():
        known = risk(reference)
        cuts = {f"{kind} share": np.quantile(known, 1 - share) for kind, share in shares.items()}
        for kind, cut in ({"risk 1/2": 0.5} | cuts).items():
            variants[f"{name}, cut at {kind}"] = lambda rows, risk=risk, cut=cut: risk(rows) > cut
    return variants


class FlipAwareLogistic(ClassifierMixin, BaseEstimator):
    """For whole rows: logistic regression with a fitted flip rate for each class."""

    def fit(self, x, y):
        self.scaler_ = StandardScaler().fit(x)
        z = np.column_stack([self.scaler_.transform(x), np.ones(len(x))])

        def loss(parameters):
            w, (up, down) = parameters[:-2], parameters[-2:]
            risk = expit(z @ w)
            seen = up + (1 - up - down) * risk
            chance = np.where(y, seen, 1 - seen)
            slope = (1 - 2.0 * y) / chance
            in_w = (1 - up - down) * (slope * risk * (1 - risk)) @ z + 1e-3 * w
            value = 1e-3 * w @ w / 2 - np.log(chance).sum()
            return value, np.append(in_w, [slope @ (1 - risk), -slope @ risk])

        limits = [(None, None)] * z.shape[1] + [(1e-6, 0.49)] * 2
        start = np.append(np.zeros(z.shape[1]), [0.1, 0.1])
        self.weights_ = minimize(loss, start, jac=True, bounds=limits).x[:-2]
        return self

    def predict(self, x):
        return (self.scaler_.transform(x) @ self.weights_[:-1] + self.weights_[-1] > 0).astype(int)


def complete_data(x, y):
    return make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000)).fit(x, y).predict
