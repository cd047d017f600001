"""Masked augmented random search."""

from sb3_ext.algorithms.mars.mars import MARS

__all__ = ["MARS"]
