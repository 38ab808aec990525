"""The user's model file, and the similarity that draws on it."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from casestore.cli.options import option
from casestore.errors import CaseStoreError, InputError

if TYPE_CHECKING:
    from casestore import Similarity


class Strategy(StrEnum):
    features = "features"
    forest = "forest"
    leaf = "leaf"
    activations = "activations"


ModelFile = Annotated[
    Path | None,
    option(
        "FILE",
        "A joblib or pickle file, or one that XGBoost or LightGBM saved. Unpickling runs code: "
        "use only files that you trust.",
        "--model",
    ),
]
SimilarityOption = Annotated[
    Strategy | None,
    typer.Option("--similarity", help="What makes cases similar. All but features need --model."),
]

_LIGHTGBM = re.compile(rb"tree\r?\n")
_XGBOOST = re.compile(rb"\s*\{")  # JSON and UBJSON alike


def read_model(path: Path | None) -> Any:
    if path is None:
        return None
    with path.open("rb") as file:
        start = file.read(16)
    try:
        with redirect_stdout(sys.stderr):
            model = _read(path, start)
    except ImportError as error:
        raise InputError(
            f"Cannot read the model {path}: {error}. Install that package beside casestore, or "
            "put your own module's folder on PYTHONPATH."
        ) from None
    except Exception as error:
        raise InputError(
            f"Cannot read the model {path} ({_cause(error)}). Save it with joblib.dump, pickle, "
            "or save_model of XGBoost or LightGBM, using the versions installed here."
        ) from None
    if not hasattr(model, "predict") and not callable(model):
        raise InputError(
            f"{path} holds a {type(model).__name__}, which cannot predict. Save the model itself."
        )
    return model


def _read(path: Path, start: bytes) -> Any:
    if _LIGHTGBM.match(start):
        import lightgbm

        return lightgbm.Booster(model_file=path)
    if _XGBOOST.match(start):
        import xgboost

        booster = xgboost.Booster(model_file=bytearray(path.read_bytes()))
        # After early stopping, the estimator that was saved predicts with these rounds only.
        best = booster.attr("best_iteration")
        return booster if best is None else booster[: int(best) + 1]
    import joblib

    return joblib.load(path)


def similarity_for(strategy: Strategy | None, model: Any) -> Similarity | None:
    from casestore import Features, ForestProximity, HiddenActivations, TreeLeaf

    if strategy in (None, Strategy.features):
        return Features() if strategy else None
    if model is None:
        raise typer.BadParameter(f"{strategy} needs --model.", param_hint="--similarity")
    if strategy == Strategy.forest:
        return ForestProximity(model)
    return TreeLeaf(model) if strategy == Strategy.leaf else HiddenActivations(model)


@contextmanager
def running_model(path: Path | None) -> Iterator[None]:
    """Keeps what the model prints out of the results, and names it if it fails."""
    try:
        with redirect_stdout(sys.stderr):
            yield
    except Exception as error:
        if path is None or isinstance(error, CaseStoreError | typer.BadParameter | OSError):
            raise
        raise InputError(
            f"The model {path} failed ({_cause(error)}). Check that it was trained on these "
            "columns, and that it handles their missing values and categories."
        ) from error


def _cause(error: Exception) -> str:
    first_line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {first_line[:300]}"
