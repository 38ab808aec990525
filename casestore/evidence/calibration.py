"""Learning, from held-out rows, how far the evidence in an explanation can be trusted."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from casestore.errors import InputError
from casestore.evidence.calibration_report import (
    CalibrationReport,
    calibration_error,
    suggest_thresholds,
)
from casestore.evidence.fitting import FOLDS, cross_validate, fit_signals
from casestore.evidence.reliability import Calibration, score_settings, signals

if TYPE_CHECKING:
    from casestore.evidence.explanation import Explanation

MIN_ROWS = 50


def fit_calibration(explanations: Iterable[Explanation]) -> CalibrationReport:
    """Fit a logistic regression that tells right predictions from wrong ones.

    The explanations must carry the truth, and be of rows that are neither stored cases nor the
    model's training data. The signals are correspondence at k and at `wide_k`, the trust ratio,
    the nearest distance and the model's probability; one that some rows lack is left out.
    """
    from sklearn.metrics import roc_auc_score

    rows, right, settings = _collect(explanations)
    names = [name for name in rows[0] if all(name in row for row in rows)]
    columns = {name: np.array([row[name] for row in rows]) for name in names}
    variants = {"reliability": columns}
    if "model_probability" in columns:
        without = {name: columns[name] for name in names if name != "model_probability"}
        variants["reliability_without_probability"] = without

    held_out = {name: cross_validate(fit_signals, used, right) for name, used in variants.items()}
    scores = held_out | columns | {"nearest_distance": -columns["nearest_distance"]}
    return CalibrationReport(
        Calibration(tuple(fit_signals(used, right) for used in variants.values()), settings),
        len(right),
        int((~right).sum()),
        {name: float(roc_auc_score(right, score)) for name, score in scores.items()},
        calibration_error(held_out["reliability"], right),
        suggest_thresholds(held_out["reliability"], right),
    )


def _identical_cases(e: Explanation) -> int:
    shown = sum(neighbor.identical for neighbor in e.neighbors)
    return max(shown, e.findings.tie_size) if shown == len(e.neighbors) else shown


def _collect(
    explanations: Iterable[Explanation],
) -> tuple[list[dict[str, float]], NDArray[np.bool_], dict[str, Any]]:
    rows, right, copies = [], [], []
    settings: dict[str, Any] = {}
    for place, e in enumerate(explanations):
        if e.scoring.task == "regression":
            raise InputError(
                "Calibration needs classes: a numeric prediction is not simply right or wrong. "
                "Use prediction_gap and neighbor_spread instead."
            )
        if e.true_class is None:
            raise InputError(f"Row {place} has no true label. Give one for every calibration row.")
        settings = settings or score_settings(e)
        if score_settings(e) != settings:
            raise InputError(
                f"Row {place} was explained with {score_settings(e)}, but the first with "
                f"{settings}. Use the same settings for all calibration rows."
            )
        if e.neighbors:
            rows.append(signals(e))
            right.append(e.is_correct())
            copies.append(_identical_cases(e))

    if len(rows) < MIN_ROWS:
        raise InputError(
            f"Calibration needs at least {MIN_ROWS} rows with neighbours, got {len(rows)}. "
            "Give more held-out rows; a thousand or more work best."
        )
    # Where features take few values, new rows have stored copies too, but then they have many.
    if min(copies) > 0 and copies.count(1) > len(copies) / 2:
        raise InputError(
            "These rows are stored cases, so each would be its own precedent. Calibrate on rows "
            "that were held out from both the case set and the model's training."
        )
    if (wrong := right.count(False)) < FOLDS:
        raise InputError(
            f"Only {wrong} of {len(rows):,} predictions are wrong; calibration needs at least "
            f"{FOLDS} errors to learn from. Give more rows, none of them used to train the model."
        )
    if len(rows) - wrong < FOLDS:
        raise InputError(
            f"Only {len(rows) - wrong} of {len(rows):,} predictions are right; calibration needs "
            f"at least {FOLDS}. Check that the labels are in the order of the rows."
        )
    return rows, np.array(right, dtype=bool), settings
