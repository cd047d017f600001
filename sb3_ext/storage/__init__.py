"""Checkpoints as plain data, and the reader of older ones. docs/checkpoints.md describes the format."""
