"""Experiments: one trial and one sweep, and the scenarios, searches and verdicts on them."""

from sqlearn.lazy import lazy_exports

__all__, __getattr__, __dir__ = lazy_exports(
    __name__,
    {
        "results": ["Results", "load_results"],
        "scenario": ["Scenario", "load_scenario"],
        "running": ["run_scenario"],
    },
)
