"""Functions that the bundled scenarios of kind ``measure`` sweep."""
