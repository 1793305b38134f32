"""Learning rates that make a good race, for each optimizer at its default settings.

scripts/suggest_rates.py finds those of the built-in surfaces. Optimizers with a line search need
none.
"""

_OPTIMIZERS = (
    *("sgd", "nesterov", "adagrad", "rmsprop", "adadelta", "adam"),
    *("adamw", "adamax", "nadam", "radam", "lars", "lamb"),
)
_RATES = {
    "quadratic": (0.3, 0.1, 0.5, 0.05, 30, 0.5, 0.5, 0.5, 0.5, 0.3, 30, 0.1),
    "rosenbrock": (0.001, 0.0005, 0.2, 0.01, 0.5, 0.2, 0.2, 0.2, 0.03, 0.0002, 5, 0.03),
    "beale": (0.003, 0.002, 0.3, 0.03, 5, 0.3, 0.3, 0.3, 0.3, 0.003, 5, 0.02),
    "himmelblau": (0.01, 0.003, 0.5, 0.05, 10, 0.5, 0.5, 0.5, 0.3, 0.03, 10, 0.05),
    "booth": (0.01, 0.005, 1, 0.1, 50, 1, 1, 1, 1, 0.01, 10, 0.05),
    "rastrigin": (0.002, 0.002, 1, 0.1, 5, 1, 0.5, 1, 0.1, 0.03, 100, 0.1),
    "ackley": (0.005, 0.03, 1, 0.1, 3, 1, 1, 1, 0.02, 0.2, 100, 0.2),
    "styblinski_tang": (0.005, 0.003, 1, 0.1, 200, 1, 1, 0.3, 0.5, 0.005, 20, 0.03),
    "six_hump_camel": (0.01, 0.005, 0.2, 0.02, 10, 0.1, 0.1, 0.2, 0.2, 0.01, 5, 0.03),
    "saddle": (0.05, 0.01, 0.1, 0.01, 0.5, 0.03, 0.03, 0.05, 0.02, 0.1, 30, 0.03),
    "monkey_saddle": (0.03, 0.005, 0.1, 0.01, 0.5, 0.03, 0.03, 0.05, 0.02, 0.05, 10, 0.03),
    "plateau": (0.5, 0.3, 0.3, 0.02, 2, 0.3, 0.3, 0.3, 0.05, 2, 30, 0.2),
    # For slopes and distances near 1.
    "formula": (0.05, 0.01, 0.5, 0.03, 10, 0.1, 0.1, 0.2, 0.1, 0.1, 20, 0.03),
}

SUGGESTED_RATES = {
    problem: dict(zip(_OPTIMIZERS, map(float, rates), strict=True))
    for problem, rates in _RATES.items()
}
