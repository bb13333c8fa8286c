"""Scenarios: experiments written in TOML, swept over a grid, and judged."""

from sqlearn.lazy import lazy_exports

__all__, __getattr__, __dir__ = lazy_exports(
    __name__,
    {
        "results": ["Results", "load_results"],
        "scenario": ["Scenario", "load_scenario"],
        "sweep": ["run_scenario"],
    },
)
