"""Rows as the frame or array that a model was trained on."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from casestore.errors import InputError
from casestore.ingest.arrays import is_numeric, narrow_numbers
from casestore.ingest.dtypes import typed_column, with_nan
from casestore.ingest.names import match_names, name_list
from casestore.ingest.restore import NUMERIC_DTYPES, feature_numbers
from casestore.ingest.values import NUMBER_TYPES

if TYPE_CHECKING:
    from casestore.ingest.queries import Queries


def model_input(rows: Queries, model: Any) -> Any:
    model = getattr(model, "__self__", model)  # `clf.predict` wants what `clf` wants
    schema, layout = rows.schema, rows.layout
    names = _trained_names(model)
    width = len(names) if names else getattr(model, "n_features_in_", None)
    if schema.embeddings and not schema.features and not layout.row:
        vectors = np.hstack([rows.column(column.name) for column in schema.embeddings])
        return pd.DataFrame(vectors, columns=names) if names else vectors
    if names and (by_name := _places_by_name(rows, names, model)):
        return _frame(rows, list(by_name.values()), list(by_name), model)
    places = _places_by_width(rows, width)
    if names or (width is None and schema.framed):
        return _frame(rows, places, names or _own_labels(rows, places), model)
    if schema.sparse and rows.is_stored:
        from scipy.sparse import csr_matrix

        return csr_matrix(_array(rows, places))
    return _array(rows, places)


def needed_among(model: Any, names: list[str]) -> list[str]:
    """Those of these columns that the model takes by name."""
    model = getattr(model, "__self__", model)
    found = match_names(_trained_names(model) or (), names)
    return [names[place] for name, place in found.items() if _needs_any(model, [name])]


def _trained_names(model: Any) -> list[str] | None:
    # scikit-learn and its imitators, an XGBoost booster, CatBoost, a LightGBM booster.
    for attribute in ("feature_names_in_", "feature_names", "feature_names_", "feature_name"):
        names = getattr(model, attribute, None)
        if names is not None:
            names = names() if callable(names) else names
            return names.tolist() if isinstance(names, np.ndarray) else list(names)
    return None


def _places_by_name(rows: Queries, names: list[str], model: Any) -> dict[str, int]:
    """Where the model's columns are; nothing if it knows them by other names altogether."""
    layout = rows.layout
    offered = {name: place for place, name in enumerate(layout.names or ())} | layout.places
    withheld = {c.name for c in (rows.schema.label, rows.schema.id) if c and c.name in names}
    offered = {
        name: place
        for name, place in offered.items()
        if place not in layout.at or layout.at[place].role not in ("label", "id")
    }
    places = list(offered.values())
    found = match_names(names, list(offered))
    missing = [name for name in names if name not in found]
    if not missing or (found and not _needs_any(model, missing)):
        return {name: places[found[name]] for name in names if name in found}
    if not found or (layout.names is None and len(layout.row) == len(names) and not withheld):
        return {}
    if withheld:
        raise InputError(
            f"the model was trained on {name_list(sorted(withheld))}, but the label and id never "
            "reach a model; train it without them"
        )
    raise InputError(f"the model needs {name_list(missing)}, {_remedy(rows)}")


def _needs_any(model: Any, names: Sequence[str]) -> bool:
    """A ColumnTransformer accepts frames without the columns that it drops."""
    while getattr(model, "steps", None) or hasattr(model, "best_estimator_"):
        model = model.steps[0][1] if hasattr(model, "steps") else model.best_estimator_
    if not hasattr(model, "transformers_"):
        return True
    seen = pd.Series(model.feature_names_in_, index=model.feature_names_in_)
    for _, step, selection in model.transformers_:
        if isinstance(step, str) and step == "drop":
            continue
        keys = selection if isinstance(selection, slice) else np.atleast_1d(selection).tolist()
        sample = [keys.start, keys.stop] if isinstance(keys, slice) else keys
        used = seen.loc[keys] if any(isinstance(key, str) for key in sample) else seen.iloc[keys]
        if used.isin(names).any():
            return True
    return False


def _places_by_width(rows: Queries, width: int | None) -> list[int]:
    layout = rows.layout
    if width is None or width == len(layout.row):
        return layout.row
    if width == len(layout.features):
        return layout.features
    raise InputError(
        f"the model takes {width} columns, not these {len(layout.row)}; "
        "use a model that was trained on the case set's columns, and give it all of them"
    )


def _remedy(rows: Queries) -> str:
    if rows.is_stored:
        return (
            "which the case set does not store or this role may not see; pass the prediction, or "
            "load such columns as metadata or with weight 0"
        )
    return "which the query lacks; add them to it"


def _own_labels(rows: Queries, places: list[int]) -> list[Any]:
    layout = rows.layout
    if not rows.schema.named:
        return [layout.names[p] for p in places] if layout.names else list(range(len(places)))
    return [
        layout.at[p].name if p in layout.at else layout.names[p] if layout.names else p
        for p in places
    ]


def _array(rows: Queries, places: list[int]) -> Any:
    layout, cells = rows.layout, rows.cells
    whole = cells is not None and places == list(range(cells.shape[1]))
    if rows.sparse is not None:
        return rows.sparse if whole else rows.sparse[:, places]
    if isinstance(cells, np.ndarray) and is_numeric(cells.dtype):
        return cells.copy() if whole else cells[:, places]
    if places == layout.features:
        array = rows.samples
    else:
        array = np.empty((len(rows), len(places)), object)
        for target, place in enumerate(places):
            array[:, target] = rows.values_at(place)
    as_loaded = [place in layout.at and layout.at[place].missing_is_none for place in places]
    array = np.where(as_loaded, array, with_nan(array))
    if array.dtype == object and all(
        place not in layout.at or layout.at[place].type in NUMBER_TYPES for place in places
    ):
        return narrow_numbers(array)
    return array


def _frame(rows: Queries, places: list[int], labels: list[Any], model: Any) -> pd.DataFrame:
    layout, cells = rows.layout, rows.cells
    library = type(model).__module__.partition(".")[0]
    if isinstance(cells, pd.DataFrame):
        frame = cells.take(places, axis=1)
        if frame.columns.tolist() != labels:
            frame.columns = labels
        for target, dtype in enumerate(frame.dtypes.tolist()):
            if _must_retype(layout.at.get(places[target]), dtype, library):
                frame.isetitem(target, _typed(rows, places[target], library))
        return frame
    if places == layout.features and is_numeric(rows.samples.dtype):
        return pd.DataFrame(rows.samples, columns=labels, index=rows.index, copy=True)
    columns = {}
    for label, place in zip(labels, places, strict=True):
        values = _typed(rows, place, library)
        # pandas would turn objects into its own strings and times.
        keep = values.dtype == object
        columns[label] = pd.Series(values, rows.index, object) if keep else values
    return pd.DataFrame(columns, index=rows.index, copy=False)


def _must_retype(column: Any, dtype: Any, library: str) -> bool:
    """A user's own frame is left alone, except where the model would misread it."""
    if column is None:
        return False
    own = dtype.categories.dtype if isinstance(dtype, pd.CategoricalDtype) else dtype
    if isinstance(own, pd.IntervalDtype | pd.PeriodDtype):  # stored only as their text
        return False
    if column.levels is not None:
        return True
    if isinstance(dtype, pd.CategoricalDtype):
        return False
    if column.type == "text":
        return dtype.kind != "O" or library in ("lightgbm", "xgboost")
    return dtype.kind == "O" and column.dtype != "object" and column.type != "date"


def _typed(rows: Queries, place: int, library: str) -> Any:
    column = rows.layout.at.get(place)
    if column is None:
        return pd.Series(rows.values_at(place)).infer_objects().array
    if column.role == "embedding":
        return np.fromiter(rows.column(column.name), object, len(rows))
    values = None
    if column.role == "feature" and column.dtype in NUMERIC_DTYPES:
        values = feature_numbers(rows.batch, rows.schema, column)
    if values is None:
        values = rows.values_at(place)
    # XGBoost refuses a level that it has not seen, but has a branch for missing values.
    typed = typed_column(column, values, keep_unseen=library != "xgboost")
    if column.type == "text" and column.levels is None and library in ("lightgbm", "xgboost"):
        return pd.Categorical(typed)  # the only form in which they take text
    return typed
