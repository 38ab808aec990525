"""What counts as a fault, judged from the table that `survey` makes. No database is involved."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from casestore.schema import Task

#: A label is suspect with at most this fraction of the support that is usual in its class...
LEAST_SUPPORT = 1 / 8
#: ...while one other label has at least this share of the neighbours.
RIVAL_SHARE = 0.7
#: Below this usual support, a class is too rare or scattered for its neighbours to judge it.
COHESION = 0.5
#: A numeric target is suspect this many deviations from its neighbours' median.
SUSPECT_DEVIATIONS = 5.0
#: Duplicates' numeric targets conflict if they vary this many times as much as neighbours' do.
CONFLICT_DEVIATIONS = 2.0
#: A case is isolated at this multiple of the distance within which 95% have a different case.
ISOLATION = 3.0

_ROUNDING = 1e-9
_NORMAL_90 = 1.645  # 90% of a normal distribution lies within this many deviations


def suspect_classes(cases: pd.DataFrame) -> tuple[pd.DataFrame, list[Any]]:
    """The suspects, least supported first, and the classes that could not be judged."""
    usual = cases.groupby("label", sort=False)["support"].transform("median")
    is_suspect = (
        (usual >= COHESION)
        & (cases["support"] <= LEAST_SUPPORT * usual + _ROUNDING)
        & (cases["rival_share"] >= RIVAL_SHARE - _ROUNDING)
    )
    found = cases[is_suspect].sort_values(["support", "nearest"])
    found = found[["id", "label", "rival", "rival_share", "support"]]
    found = found.rename(columns={"rival": "expected", "rival_share": "expected_share"})
    return found.reset_index(drop=True), cases.loc[usual < COHESION, "label"].unique().tolist()


def suspect_targets(cases: pd.DataFrame) -> pd.DataFrame:
    """Targets far from their neighbours', by both the local and the overall deviation."""
    unit = np.maximum(cases["spread"], _usual_deviation(cases))
    scored = cases.assign(deviations=_misses(cases) / unit)
    found = scored[scored["deviations"] > SUSPECT_DEVIATIONS]
    return _worst_first(found[["id", "label", "expected", "deviations"]], "deviations")


def conflicting_duplicates(cases: pd.DataFrame, task: Task) -> pd.DataFrame:
    """The cases at distance 0 from each other that differ in label, numbered by group."""
    twins = cases[cases["nearest"] == 0]
    partners = pd.Index(twins["id"]).get_indexer(twins["nearest_id"])
    linked = np.flatnonzero(partners >= 0)
    links = coo_array((np.ones(len(linked)), (linked, partners[linked])), (len(twins),) * 2)
    groups = connected_components(links, directed=False)[1]
    if task == "regression":
        deviations = twins["label"].astype(float).groupby(groups).transform("std", ddof=0)
        conflicts = deviations > CONFLICT_DEVIATIONS * _usual_deviation(cases)
    else:
        conflicts = twins["label"].groupby(groups).transform("nunique") > 1
    found = twins.loc[conflicts, ["id", "label"]]
    found.insert(0, "group", pd.factorize(groups[conflicts.to_numpy()])[0] + 1)
    return found.sort_values("group", kind="stable", ignore_index=True)


def isolated_cases(cases: pd.DataFrame) -> pd.DataFrame:
    usual = cases["spacing"].quantile(0.95, interpolation="lower")
    scored = cases.assign(distance=cases["nearest"], times_usual=cases["nearest"] / usual)
    found = scored[scored["times_usual"] > ISOLATION]
    return _worst_first(found[["id", "label", "nearest_id", "distance", "times_usual"]], "distance")


def _misses(cases: pd.DataFrame) -> pd.Series:
    return (cases["label"].astype(float) - cases["expected"]).abs()


def _usual_deviation(cases: pd.DataFrame) -> float:
    """How far targets lie from their neighbours'; where nearly none do, how much they vary."""
    deviation = _misses(cases).quantile(0.9, interpolation="lower") / _NORMAL_90
    return float(deviation or cases["label"].astype(float).std())


def _worst_first(found: pd.DataFrame, column: str) -> pd.DataFrame:
    return found.sort_values(column, ascending=False, kind="stable", ignore_index=True)
