"""Statistical-query learning."""
