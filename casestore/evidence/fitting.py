"""Fitting the logistic regression behind reliability."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from casestore.evidence.reliability import Logistic

#: Each signal's values, by name.
Columns = dict[str, NDArray[Any]]

#: Cross-validation needs a right and a wrong prediction in every fold.
FOLDS = 5
#: The ridge penalty on the neighbour signals, standardised, when they have not proved their use.
_DOUBTING_PENALTY = 300.0
#: The proof: a gain in AUROC over the model's probability of this many standard errors.
_STANDARD_ERRORS = 2.0


def fit_signals(columns: Columns, right: NDArray[Any]) -> Logistic:
    """Fit the probability of being right.

    Where the model's probability already says all there is, freely fitted neighbour signals add
    only noise and rank errors worse than it does alone. So they are shrunk towards zero unless
    cross-validation shows a clear gain.
    """
    own = columns.get("model_probability")
    if own is None or (
        min(right.sum(), (~right).sum()) >= FOLDS
        and _clearly_better(cross_validate(_ridge, columns, right), own, right)
    ):
        return _ridge(columns, right)
    return _ridge(columns, right, _DOUBTING_PENALTY)


def cross_validate(
    fit: Callable[[Columns, NDArray[Any]], Logistic], columns: Columns, right: NDArray[Any]
) -> NDArray[Any]:
    """Return each row's probability from a fit that has not seen it."""
    from sklearn.model_selection import StratifiedKFold

    held_out = np.empty(len(right))
    for seen, unseen in StratifiedKFold(FOLDS, shuffle=True, random_state=0).split(right, right):
        model = fit({name: values[seen] for name, values in columns.items()}, right[seen])
        for row in unseen:
            held_out[row] = model.probability({name: v[row] for name, v in columns.items()})
    return held_out


def _ridge(columns: Columns, right: NDArray[Any], neighbor_penalty: float = 1.0) -> Logistic:
    from sklearn.linear_model import LogisticRegression
    from sklearn.preprocessing import StandardScaler

    values = np.column_stack(list(columns.values()))
    scaler = StandardScaler().fit(values)
    # Dividing a column by √p multiplies the penalty on its weight by p.
    penalties = [1.0 if name == "model_probability" else neighbor_penalty for name in columns]
    scales = scaler.scale_ * np.sqrt(penalties)
    model = LogisticRegression(tol=1e-6).fit((values - scaler.mean_) / scales, right)
    weights = model.coef_[0] / scales
    return Logistic(
        float(model.intercept_[0] - weights @ scaler.mean_),
        dict(zip(columns, weights.tolist(), strict=True)),
        float(columns["nearest_distance"].max()),
    )


def _clearly_better(first: NDArray[Any], second: NDArray[Any], right: NDArray[Any]) -> bool:
    """Compare two scores' AUROCs on the same rows, by DeLong's test."""

    def outranked(scores: NDArray[Any], group: NDArray[Any]) -> NDArray[Any]:
        others = np.sort(scores[~group])
        below = np.searchsorted(others, scores[group], "left")
        return (below + np.searchsorted(others, scores[group], "right")) / (2 * len(others))

    gains = [outranked(first, group) - outranked(second, group) for group in (right, ~right)]
    error = np.sqrt(sum(gain.var() / len(gain) for gain in gains))
    return bool(gains[0].mean() > _STANDARD_ERRORS * error)
