"""Checks of the arguments that strategies share."""

from __future__ import annotations

from typing import Any

from casestore.errors import InputError, InputTypeError


def check_model(model: Any, strategy: str, *, supported: bool, expected: str) -> None:
    """Refuse a final model that is of the wrong kind or not fitted."""
    name = type(model).__name__
    if hasattr(model, "refit") and hasattr(model, "estimator"):
        raise InputError(f"The {name} is not fitted. Fit it, with refit=True, before {strategy}.")
    if not supported:
        raise InputTypeError(
            f"{strategy} needs {expected}, or a Pipeline that ends in one, but got {name}. "
            "For other models, use CustomActivations or Embeddings."
        )
    if hasattr(model, "fit"):
        check_fitted(model, strategy)


def check_fitted(model: Any, strategy: str) -> None:
    from sklearn.exceptions import NotFittedError
    from sklearn.utils.validation import check_is_fitted

    try:
        check_is_fitted(model)
    except NotFittedError:
        raise InputError(
            f"The {type(model).__name__} is not fitted. Fit it before passing it to {strategy}."
        ) from None


def check_option(name: str, value: Any, *choices: str) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be {' or '.join(map(repr, choices))}, but got {value!r}.")


def check_function(name: str, value: Any) -> None:
    if isinstance(value, type) or not (callable(value) or hasattr(value, "transform")):
        raise InputTypeError(
            f"{name} must be a function or a fitted transformer, but got {value!r}."
        )
