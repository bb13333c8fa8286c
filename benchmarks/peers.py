"""What an analyst could fit to fragments without this package. Each returns a ``predict``."""

import functools
import warnings

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler


def imputed(imputer, classifier, x, y, reference):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        prepare = make_pipeline(StandardScaler(), imputer).fit(reference)
        classifier.fit(prepare.transform(x), y)
    return lambda rows: classifier.predict(prepare[0].transform(rows))


def mean_imputation(x, y, reference):
    return imputed(SimpleImputer(), LogisticRegression(max_iter=1000), x, y, reference)


def iterative_imputation(x, y, reference):
    imputer = IterativeImputer(random_state=0)
    return imputed(imputer, LogisticRegression(max_iter=1000), x, y, reference)


def boosting(x, y, _reference):
    return HistGradientBoostingClassifier(random_state=0).fit(x, y).predict


def cleanlab(x, y, reference):
    from cleanlab.classification import CleanLearning

    learner = CleanLearning(
        LogisticRegression(max_iter=1000), seed=0, find_label_issues_kwargs={"n_jobs": 1}
    )
    return imputed(SimpleImputer(), learner, x, y, reference)


def mean_operator(x, y, reference, *, ridge):
    """Logistic regression from the reference's label-free loss and the fragments' E[y x]."""
    scaler = StandardScaler().fit(reference)
    z = np.column_stack([scaler.transform(reference), np.ones(len(reference))])
    # Centred labels give the same mean with less variance.
    moments = np.append(np.nanmean((y - y.mean())[:, None] * scaler.transform(x), axis=0), y.mean())
    penalty = np.append(np.full(x.shape[1], ridge), 0)

    def loss(w):
        margins = z @ w
        value = np.logaddexp(0, margins).mean() - w @ moments + penalty @ w**2 / 2
        return value, expit(margins) @ z / len(z) - moments + penalty * w

    w = minimize(loss, np.zeros(z.shape[1]), jac=True, method="L-BFGS-B").x
    return lambda rows: scaler.transform(rows) @ w[:-1] + w[-1] > 0


def complete_data(x, y):
    return make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000)).fit(x, y).predict


OFF_THE_SHELF = {
    "mean imputation": mean_imputation,
    "iterative imputation": iterative_imputation,
    "boosting": boosting,
    "cleanlab": cleanlab,
}
STRONG = {
    f"mean operator {ridge:g}": functools.partial(mean_operator, ridge=ridge)
    for ridge in (1e-3, 1e-2)
}
