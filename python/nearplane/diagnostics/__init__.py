"""Where a model's error comes from, for any scikit-learn estimator."""

from nearplane.diagnostics._bootstrap import ComplexityCurve, bias_variance, complexity_curve
from nearplane.diagnostics._simulation import simulate_bias_variance
from nearplane.diagnostics._terms import BiasVariance, Terms
from nearplane.diagnostics._training import TrainingCurve, training_curve

__all__ = [
    "BiasVariance",
    "ComplexityCurve",
    "Terms",
    "TrainingCurve",
    "bias_variance",
    "complexity_curve",
    "simulate_bias_variance",
    "training_curve",
]
