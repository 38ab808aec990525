"""Searches that involve a model: to predict, or to say what is similar."""

import warnings
from collections.abc import Callable, Iterator
from typing import Any

import case_explainer
import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.tree import DecisionTreeClassifier

import casestore
from benchmarking import bench as b
from benchmarking.bench import Bench
from benchmarking.data import DataSet
from benchmarking.search import explainer_timers


def run(bench: Bench) -> None:
    rows = [
        row for data in bench.preferring("forest_cover", "adult") for row in _measure(bench, data)
    ]
    b.print_table("Models (ms per row: speed-up over case-explainer's defaults)", rows)


def _measure(bench: Bench, data: DataSet) -> Iterator[dict[str, str]]:
    # Both libraries get the same numbers, since the peer takes nothing else.
    (cases, queries), labels = data.encoded, data.labels
    case_set = bench.store.load(f"{data.name} encoded", cases, labels)
    forest = RandomForestClassifier(100, random_state=0, n_jobs=-1).fit(cases, labels)
    forest.set_params(n_jobs=None)
    tree = DecisionTreeClassifier(random_state=0).fit(cases, labels)
    with warnings.catch_warnings(action="ignore"):
        network = MLPClassifier((64, 32), max_iter=15, random_state=0).fit(cases, labels)
    leaves, query_leaves = forest.apply(cases), forest.apply(queries)
    groups, query_groups = tree.apply(cases), tree.apply(queries)
    hidden, query_hidden = _activations(network, cases, queries)
    scale = np.where(cases.std(axis=0) > 0, cases.std(axis=0), 1)

    def by_features(row: int) -> Any:
        return b.true_distances(cases / scale, queries[row] / scale)

    contests: dict[str, tuple[Callable[[Any], Any], Callable[[int], Any]]] = {
        "Features, with a forest to predict": (lambda library: None, by_features),
        "ForestProximity": (
            lambda library: library.ForestProximity(forest),
            lambda row: (leaves != query_leaves[row]).mean(axis=1),
        ),
        "TreeLeaf": (
            lambda library: library.TreeLeaf(tree),
            lambda row: np.where(groups == query_groups[row], by_features(row), np.inf),
        ),
        "HiddenActivations": (
            lambda library: library.HiddenActivations(network),
            lambda row: b.true_distances(hidden, query_hidden[row]),
        ),
    }
    for name, (strategy, distances) in contests.items():
        began = b.seconds(lambda: case_set.explainer(similarity=strategy(casestore)))  # noqa: B023
        ours = case_set.explainer(similarity=strategy(casestore), model=forest)
        peer = case_explainer.CaseExplainer(
            cases, labels, similarity=strategy(case_explainer), model=forest
        )
        b.require_exact(b.positions(ours.explain_batch(queries[:50])), distances)
        timers: dict[str, b.Timer] = {}
        for who, explainer in (("ours", ours), ("peer", peer)):
            predictions = data.truths if strategy(casestore) else _LeftToTheModel()
            timers |= explainer_timers(bench, who, explainer, queries, queries, predictions)
        times = bench.race(timers)
        row = {"Data": data.title, "Similarity": name, "Building (s)": b.figure(began)}
        for size, heading in (("one", "One row"), ("batch", "Batch")):
            row[heading] = b.versus(times, f"ours {size}", f"peer {size}")
        yield row
    bench.store.drop(case_set.name)


class _LeftToTheModel:
    """Predictions of which every element and slice is None."""

    def __getitem__(self, rows: Any) -> None:
        return None


def _activations(network: MLPClassifier, cases: Any, queries: Any) -> tuple[Any, Any]:
    values = np.vstack([cases, queries])
    for weights, bias in zip(network.coefs_[:-1], network.intercepts_, strict=False):
        values = np.maximum(values @ weights + bias, 0)
    deviation = values[: len(cases)].std(axis=0)
    importance = np.abs(network.coefs_[-1]).mean(axis=1)
    values *= np.sqrt(importance / importance.mean()) / np.where(deviation > 0, deviation, 1)
    return values[: len(cases)], values[len(cases) :]
