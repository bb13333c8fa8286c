"""Findings, results and names for the tests of pages, and ways to read a page."""

from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
from scipy.special import expit

from sqlearn.cells.score import Estimate
from sqlearn.data.labels import Labels
from sqlearn.data.notes import Diagnostic
from sqlearn.experiments.results import Results
from sqlearn.fitting.findings import Coefficient, Findings, RateTable
from sqlearn.learners.likelihood import GoodnessOfFit

HOSTILE = [
    "<script>document.title='ran'</script>",
    '"><img src=x onerror=alert(1)>',
    "</text></svg>]]>--><b>&amp;",
    r"$\frac{a$ and $x^2$ \$",
    "_bell\x07\x00\x1b[31m\n\u202e",
    "../../up/C:\\con",
    "{{ 7 * 7 }} 年齢 🙂",
    "long" * 5000,
]


def findings(names, *, curved=None):
    """A weight and a rate table for each name. The fit misses the table of ``curved``."""
    rng = np.random.default_rng(0)
    middles = np.linspace(-2, 2, 16)
    cells = tuple(f"{low:.3g} to under {low + 0.27:.3g}" for low in middles)
    terms, rates = [], []
    for name in names:
        weight = rng.normal(0, 0.4)
        terms.append(
            Coefficient(name, "", Estimate(weight, weight - 0.1, weight + 0.1), spread=2.0)
        )
        fitted = expit(weight * middles)
        observed = rng.binomial(200, expit(middles**2 - 1) if name == curved else fitted) / 200
        rates.append(RateTable((name,), cells, (200,) * 16, tuple(observed), tuple(fitted)))
    return Findings(
        labels=Labels("no", "yes"),
        terms=tuple(terms),
        intercept=-1.25,
        noise=Estimate(0.12, 0.08, 0.16),
        error_bound=0.234,
        error_bound_note="It bounds disagreement with the observed labels.",
        auc=0.876,
        prevalence=0.3,
        goodness=GoodnessOfFit(31.0, 28.0, 0.32),
        rates=tuple(rates),
        diagnostics=(Diagnostic("offset", (names[0],), f"{names[0]} has its own offset."),),
        rows=3200 * len(names),
        reference_rows=5000,
        reference_size=5000.0,
    )


def results(trials, labels=(), *, kind="measure", scenario="", tables=None):
    """Results around rows that need only their labels and measured columns."""
    return Results(
        name="made-up",
        description="",
        kind=kind,
        seed=0,
        scenario=scenario,
        versions={"sqlearn": "0.2.0"},
        labels=list(labels),
        grid=list(labels),
        trials=[{"trial": 0, "failure": "", "seconds": 0.0} | row for row in trials],
        tables=tables or {},
        verdicts=[],
    )


def svg_texts(svg):
    """Fails unless the figure is well-formed XML."""
    texts = ElementTree.fromstring(svg).iter("{http://www.w3.org/2000/svg}text")
    return ["".join(text.itertext()) for text in texts]


class Parsed(HTMLParser):
    """A page's tags, attribute names and pieces of text."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.texts = [], set(), []
        self.feed(html)
        self.text = " ".join(self.texts)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.attributes |= {name for name, _ in attrs}

    def handle_data(self, data):
        self.texts.append(data)

    def assert_inert(self):
        assert not {"script", "img", "link", "iframe", "object", "image"} & set(self.tags)
        assert not [name for name in self.attributes if name.startswith(("on", "src"))]
        assert all(character.isprintable() or character == "\n" for character in self.text)
