"""Lux AI Season 2, played by choosing jobs. docs/lux_jobs.md describes it."""
