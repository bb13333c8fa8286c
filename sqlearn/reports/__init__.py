"""HTML pages and Matplotlib plots, of a scenario's results and of a fitted analysis."""

from sqlearn.lazy import lazy_exports

__all__, __getattr__, __dir__ = lazy_exports(
    __name__,
    {
        "analysis_page": ["write_analysis_report"],
        "breakdowns": ["plot_breakdowns"],
        "curves": ["plot_curves"],
        "odds_ratios": ["plot_effect", "plot_forest"],
        "rates": ["plot_rates"],
        "results_page": ["write_report"],
        "snapshots": ["plot_boundaries", "plot_loss_histogram"],
    },
)
