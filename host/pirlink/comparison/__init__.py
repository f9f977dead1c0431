"""Experiments: comparisons of policies on common random numbers, sweeps and studies."""

from pirlink.comparison.estimates import Estimate
from pirlink.comparison.experiment import compare, sweep
from pirlink.comparison.results import Comparison

__all__ = ["Comparison", "Estimate", "compare", "sweep"]
