"""Errors, input checks, files, processes, YAML and SQLite. Nothing here knows about learning."""
