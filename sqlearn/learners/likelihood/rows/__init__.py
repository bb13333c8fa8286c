"""The likelihood of rows that show several features, asked for through one query family."""
