"""Data sets, and their encoding for the peers, written apart from casestore's own."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn import datasets

K = 5


@dataclass
class DataSet:
    name: str
    read: Callable[[], pd.DataFrame]
    most_cases: int
    most_queries: int

    @cached_property
    def _split(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        frame = self.read().sample(frac=1, random_state=0).reset_index(drop=True)
        frame = frame.rename(columns={frame.columns[-1]: "label"})
        held_out = min(self.most_queries, len(frame) // 5)
        # A small set's held-out rows are repeated to fill a batch.
        queries = frame.iloc[np.arange(self.most_queries) % held_out]
        return frame[held_out:][: self.most_cases], queries

    @property
    def cases(self) -> pd.DataFrame:
        return self._split[0]

    @property
    def queries(self) -> pd.DataFrame:
        return self._split[1].iloc[:, :-1]

    @cached_property
    def labels(self) -> Any:
        return np.asarray(self.cases["label"])

    @cached_property
    def truths(self) -> Any:
        return np.asarray(self._split[1]["label"])

    @cached_property
    def rows(self) -> Any:
        """The queries one by one: arrays, or dicts where the types are mixed."""
        return self.queries.to_numpy() if self.is_numeric else self.queries.to_dict("records")

    @cached_property
    def is_numeric(self) -> bool:
        return self.queries.select_dtypes("number").shape == self.queries.shape

    @cached_property
    def encoded(self) -> tuple[Any, Any]:
        """Cases and queries as standardised numbers and one-hot categories, in float64."""
        both = pd.concat([self.cases.iloc[:, :-1], self.queries], ignore_index=True)
        numbers = both.select_dtypes("number").astype(float)
        known = numbers[: len(self.cases)]
        parts = [((numbers - known.mean()) / known.std(ddof=0).replace(0, 1)).fillna(0)]
        parts.append(numbers.isna().loc[:, numbers.isna().any()])
        for name in both.columns.difference(numbers.columns):
            parts.append(pd.get_dummies(both[name].astype(object).fillna("\0")))
        matrix = np.ascontiguousarray(np.hstack([part.to_numpy(float) for part in parts]))
        return matrix[: len(self.cases)], matrix[len(self.cases) :]

    @property
    def title(self) -> str:
        return f"{self.name} ({len(self.cases):,} x {self.queries.shape[1]})"

    def forget(self) -> None:
        for name in ("encoded", "rows"):
            vars(self).pop(name, None)


def clusters(cases: int, spread: float = 1.0, seed: int = 0) -> pd.DataFrame:
    """Generated: 30 dimensions, unit Gaussians around 20 centres. Little can be skipped."""
    centres = np.random.default_rng(0).normal(0, spread, (20, 30))
    rng = np.random.default_rng(seed + 1)
    members = rng.integers(0, 20, cases)
    frame = pd.DataFrame(centres[members] + rng.normal(size=(cases, 30))).add_prefix("x")
    return frame.assign(label=members % 2)


def segments(cases: int, seed: int = 0) -> pd.DataFrame:
    """Generated: 30 correlated columns, from 50 clusters that each vary in 6 directions."""
    shape = np.random.default_rng(0)
    centres, directions = shape.normal(0, 2, (50, 30)), shape.normal(0, 0.5, (50, 6, 30))
    rng = np.random.default_rng(seed + 1)
    members = rng.integers(0, 50, cases)
    values = centres[members] + rng.normal(0, 0.05, (cases, 30))
    for cluster, basis in enumerate(directions):
        values[members == cluster] += rng.normal(size=((members == cluster).sum(), 6)) @ basis
    return pd.DataFrame(values).add_prefix("x").assign(label=members % 2)


def _bundled(name: str) -> pd.DataFrame:
    return getattr(datasets, f"load_{name}")(as_frame=True).frame


def data_sets(
    folder: Path | None, names: list[str] | None, cases: int, queries: int
) -> dict[str, DataSet]:
    readers = {
        name: partial(_bundled, name) for name in ("iris", "wine", "breast_cancer", "digits")
    }
    files = sorted(folder.glob("*.parquet"), key=lambda file: file.stat().st_size) if folder else []
    if folder and not files:
        raise ValueError(f"{folder} holds no Parquet files")
    readers |= {file.stem: partial(pd.read_parquet, file) for file in files}
    readers["segments"] = partial(segments, cases + queries)
    readers["gaussian"] = partial(clusters, cases + queries)
    if unknown := set(names or ()) - readers.keys():
        raise ValueError(f"no data set {min(unknown)!r}; choose from {', '.join(readers)}")
    return {name: DataSet(name, readers[name], cases, queries) for name in names or readers}
