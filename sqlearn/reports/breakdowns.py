"""Models by kinds of noise, coloured by the rate at which each breaks."""

import textwrap

from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.patches import Rectangle

from sqlearn.experiments.results import Results
from sqlearn.experiments.rows import Row, grouped, is_number
from sqlearn.reports.figures import FAINT, INK, Drawing
from sqlearn.reports.selection import evenly, setting_name
from sqlearn.reports.text import label, shortened

MAX_MODELS = 24
MAX_NOISES = 10
_CELL = 1.3, 0.52  # Inches.
_RATES = Normalize(0, 0.5, clip=True)
_CAPTION = (
    "The estimated rate at which each model starts to miss its goal: red is early, yellow is late. "
    "Blue passed at every rate tried, and grey is undecided."
)


def has_breakdowns(results: Results) -> bool:
    return results.kind == "robustness" and bool(results.tables.get("findings"))


def breakdown_drawing(results: Results) -> Drawing:
    models, noises = _axes(results)
    size = _CELL[0] * max(len(noises), 1.5), _CELL[1] * len(models)
    return Drawing("breakdowns", _CAPTION, lambda ax: plot_breakdowns(ax, results), size)


def plot_breakdowns(ax: Axes, results: Results) -> None:
    """The verdicts of `verify_robustness`: a row for each model, and a column for each noise."""
    if not has_breakdowns(results):
        raise ValueError("These results have no verdicts on noise; use plot_curves.")
    (models, noises), keys = _axes(results), _model_columns(results)
    rates = grouped(results.tables.get("curves", []), [*keys, "noise"])
    for y, findings in enumerate(models):
        for row in (row for row in findings if row["noise"] in noises):
            x, tried = (
                noises.index(row["noise"]),
                rates.get((*map(row.get, keys), row["noise"]), []),
            )
            text, fill, ink = _cell(row, [each["rate"] for each in tried])
            ax.add_patch(Rectangle((x - 0.5, y - 0.5), 1, 1, facecolor=fill, ec="white", lw=2))
            ax.text(x, y, text, ha="center", va="center", color=ink)
    against = {row["noise"]: row.get("against") for row in results.tables["findings"]}
    ax.set_xticks(range(len(noises)), [_heading(noise, against[noise]) for noise in noises])
    ax.set_yticks(range(len(models)), [label(setting_name(rows[0], keys)) for rows in models])
    ax.set(xlim=(-0.5, len(noises) - 0.5), ylim=(len(models) - 0.5, -0.5))
    ax.tick_params(length=0, labeltop=True, labelbottom=False)
    ax.spines[:].set_visible(False)
    if (shown := sum(map(len, models))) < (total := len(results.tables["findings"])):
        ax.set_xlabel(f"({shown} of {total:,} verdicts)")


def _model_columns(results: Results) -> list[str]:
    return [name for name in results.labels if name not in ("noise", "rate")]


def _axes(results: Results) -> tuple[list[list[Row]], list[str]]:
    findings = results.tables["findings"]
    noises = list(dict.fromkeys(row["noise"] for row in findings))[:MAX_NOISES]
    shown = [row for row in findings if row["noise"] in noises]
    return list(evenly(list(grouped(shown, _model_columns(results)).values()), MAX_MODELS)), noises


def _heading(noise: str, against: str | None) -> str:
    lines = textwrap.wrap(shortened(str(noise), 48), 18) + ([f"({against})"] if against else [])
    return "\n".join(map(label, lines))


def _cell(finding: Row, rates: list[float]) -> tuple[str, object, str]:
    """Its words, which say all that its colour does; its colour; and that of the words."""
    passed, failed, estimate = (finding[f"breakdown{end}"] for end in ("_low", "_high", ""))
    if finding["verdict"] == "tolerant":
        return f"tolerant\n{'up to' if len(rates) > 1 else 'at'} {passed:.3g}", "#0072b2", "white"
    if finding["verdict"] != "not tolerant":
        return "undecided" + (f"\nabove {passed:.3g}" if passed else ""), FAINT, INK
    # With no pass below it, the first failure is only a ceiling on the rate.
    is_bracketed = is_number(estimate) and failed != min(rates, default=failed)
    rate = min(estimate, failed) if is_bracketed else failed
    shade = 0.92 - 0.8 * float(_RATES(rate))
    text = f"breaks\nnear {rate:.2f}" if is_bracketed else f"fails\nat {rate:.3g}"
    return text, colormaps["YlOrRd"](shade), "white" if shade > 0.62 else INK
