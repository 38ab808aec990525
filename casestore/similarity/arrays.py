"""Rows on their way into a scikit-learn model, and vectors on their way out of a function."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from casestore.errors import CaseStoreError, InputError
from casestore.limits import MAX_WIDTH
from casestore.similarity.model_state import is_instance, is_tensor, tensor_to_array

_FLOAT32_MAX = float(np.finfo(np.float32).max)


@contextmanager
def refusal_explained(model: Any) -> Iterator[None]:
    """Turn a model's complaint about its input into an `InputError`."""
    try:
        yield
    except CaseStoreError:
        raise
    except (ValueError, KeyError, IndexError) as error:
        raise InputError(
            f"The {type(model).__name__} cannot take these rows: {str(error).strip()}\n"
            "Use a model that was trained on these columns, or pass the whole Pipeline if it "
            "was trained on preprocessed rows."
        ) from error


def plain_matrix(model: Any, X: Any) -> NDArray[Any] | None:
    """X as an array if scikit-learn's much slower validation would plainly accept it."""
    names = getattr(model, "feature_names_in_", None)
    if type(X) is not np.ndarray:
        is_frame = is_instance(X, "pandas", "DataFrame")
        if names is None or not is_frame or X.columns.tolist() != names.tolist():
            return None
        X = X.to_numpy()
    elif names is not None:
        return None
    if X.dtype.kind not in "iuf" or X.shape[1:] != (model.n_features_in_,) or not X.size:
        return None
    return X if float(np.abs(X).max()) <= _FLOAT32_MAX else None  # false for NaN too


def validated(model: Any, X: Any, dtype: type[np.floating[Any]]) -> Any:
    """X as the C-ordered array or CSR matrix that the model computes on."""
    matrix = plain_matrix(model, X)
    if matrix is not None:
        return np.ascontiguousarray(matrix, dtype=dtype)

    from scipy.sparse import issparse
    from sklearn.utils import get_tags
    from sklearn.utils.validation import validate_data

    allows_nan = not issparse(X) and get_tags(model).input_tags.allow_nan
    with refusal_explained(model):
        return validate_data(
            model,
            X,
            reset=False,
            dtype=dtype,
            order="C",
            accept_sparse="csr",
            accept_large_sparse=False,
            ensure_all_finite="allow-nan" if allows_nan else True,
        )


def as_vectors(output: Any, rows: int, source: str) -> NDArray[Any]:
    """What a user's code returned for so many rows, as a float64 matrix."""
    if isinstance(output, list | tuple) and output and is_tensor(output[0]):
        output = [tensor_to_array(row) for row in output]
    elif is_tensor(output):
        output = tensor_to_array(output)
    elif hasattr(output, "toarray"):
        _check_width(output.shape[-1], source)  # before it takes that much memory
        output = output.toarray()
    elif getattr(output, "ndim", None) == 1 and output.dtype == object:
        output = list(output)
    try:
        vectors = np.array(output, dtype=np.float64)  # a copy: the code may reuse its buffer
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{source} must give numbers, with the same width for every row ({error})."
        ) from error
    if vectors.ndim == 1 and rows in (1, len(vectors)):
        vectors = vectors.reshape(rows, -1)
    if vectors.ndim != 2 or len(vectors) != rows:
        raise InputError(
            f"{source} gave an array of shape {vectors.shape} for {rows} rows. "
            "It must give one flat vector for each row."
        )
    _check_width(vectors.shape[1], source)
    return vectors


def _check_width(width: int, source: str) -> None:
    if not 1 <= width <= MAX_WIDTH:
        raise InputError(
            f"{source} gave vectors of width {width:,}, but 1 to {MAX_WIDTH:,} can be stored. "
            "Use another layer, or reduce them, for example with TruncatedSVD."
        )
