"""Measure how well reliability and the verdict work, on rows that nothing was fitted on.

    python scripts/evaluate_reliability.py            # data that needs no download
    python scripts/evaluate_reliability.py FOLDER     # whichever of FILES the folder holds

docs/evidence.md describes the method and gives the results.
"""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from casestore import CaseExplainer, CaseStore, Explanation
from casestore.evidence.calibration_report import calibration_error

#: By name: the file, its label, the columns to leave out, and how to read a CSV file.
FILES: dict[str, tuple[str, str, list[str], dict[str, str]]] = {
    "letter": ("letter.parquet", "label", [], {}),
    "adult": ("adult.parquet", "label", [], {}),
    "bank": ("raw/bank-additional-full.csv", "y", ["duration"], {"sep": ";"}),
    "telco": ("raw/Telco-Customer-Churn.csv", "Churn", ["customerID"], {"na_values": " "}),
}
#: The shares of the rows that train, calibrate and test.
SHARES = (0.4, 0.25, 0.35)
PLANTED_ROWS = 300
PLANTED_FEATURES = 3
SINGLE_SIGNALS = ["correspondence", "trust ratio", "probability"]

Data = tuple[pd.DataFrame, pd.Series]


def read_folder(folder: Path) -> Iterator[tuple[str, Data]]:
    for name, (file, label, unused, options) in FILES.items():
        if (path := folder / file).exists():
            is_csv = path.suffix == ".csv"
            table = pd.read_csv(path, **options) if is_csv else pd.read_parquet(path)
            yield name, (table.drop(columns=[label, *unused]), table[label])


def generated() -> Iterator[tuple[str, Data]]:
    for classes in (2, 5):
        X, y = make_classification(
            10_000, 12, n_informative=8, n_classes=classes, flip_y=0.05, random_state=0
        )
        yield f"generated, {classes} classes", (pd.DataFrame(X).add_prefix("x"), pd.Series(y))


def split(data: Data, most_rows: int, rng: np.random.Generator) -> list[Data]:
    X, y = data
    rows = rng.permutation(len(X))[:most_rows]
    ends = (np.cumsum(SHARES[:-1]) * len(rows)).astype(int)
    return [(X.iloc[part], y.iloc[part]) for part in np.split(rows, ends)]


def fitted_models(train: Data, seed: int) -> Iterator[tuple[str, Pipeline]]:
    classifiers = {
        "linear": LogisticRegression(max_iter=500),
        "forest": RandomForestClassifier(100, random_state=seed),
    }
    for name, classifier in classifiers.items():
        encoder = make_column_transformer(
            (
                make_pipeline(SimpleImputer(), StandardScaler()),
                make_column_selector(dtype_include="number"),
            ),
            remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
        )
        yield name, make_pipeline(encoder, classifier).fit(*train)


def planted(rows: pd.DataFrame, cases: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Ordinary rows, each with a few numbers moved to 3 deviations beyond the cases' range."""
    numbers = cases.select_dtypes("number").astype(float)
    margin = 3 * numbers.std()
    far = rows[:PLANTED_ROWS].astype(dict.fromkeys(numbers, float))
    for row in far.index:
        for name in rng.permutation(numbers.columns)[:PLANTED_FEATURES]:
            ends = numbers[name].min() - margin[name], numbers[name].max() + margin[name]
            far.loc[row, name] = rng.choice(ends)
    return far


def unprecedented(explanations: list[Explanation]) -> float:
    return float(np.mean([e.verdict == "no close precedent" for e in explanations]))


def sampling_floor(reliability: np.ndarray) -> float:
    """The calibration error that these many rows would show if every reliability were exact."""
    outcomes = np.random.default_rng(0).random((200, len(reliability))) < reliability
    return float(np.mean([calibration_error(reliability, right) for right in outcomes]))


def measure(explainer: CaseExplainer, test: Data, far: pd.DataFrame) -> dict[str, float]:
    explanations = explainer.explain_batch(*test)
    right = np.array([e.is_correct() for e in explanations])
    signals = pd.DataFrame(
        [(e.reliability, e.correspondence, e.trust_ratio, e.probability) for e in explanations],
        columns=["reliability", *SINGLE_SIGNALS],
    )
    # Ranks, because a trust ratio can be infinite.
    auroc = {name: roc_auc_score(right, values.rank()) for name, values in signals.items()}
    reliability = signals["reliability"].to_numpy()
    return {
        "accuracy": right.mean(),
        **auroc,
        "gain": auroc["reliability"] - max(auroc[name] for name in SINGLE_SIGNALS),
        "calibration error": calibration_error(reliability, right),
        "floor": sampling_floor(reliability),
        "ordinary flagged": unprecedented(explanations),
        "planted flagged": unprecedented(explainer.explain_batch(far)),
    }


def trials(store: CaseStore, data: Data, rows: int, seed: int) -> Iterator[dict[str, Any]]:
    rng = np.random.default_rng(seed)
    train, calibration, test = split(data, rows, rng)
    cases = store.load("trial", train[0], label=train[1])
    far = planted(test[0], train[0], rng)
    for name, model in fitted_models(train, seed):
        explainer = cases.explainer(model=model)
        explainer.calibrate(*calibration)
        yield {"model": name, **measure(explainer, test, far)}
    store.drop("trial")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", nargs="?", type=Path, help="a folder of data files")
    parser.add_argument("--rows", type=int, default=20_000, help="the most rows to use of each set")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    data_sets = dict(read_folder(arguments.folder) if arguments.folder else generated())
    if not data_sets:
        files = ", ".join(file for file, *_ in FILES.values())
        parser.error(f"{arguments.folder} holds none of {files}")

    with TemporaryDirectory() as folder, CaseStore(Path(folder, "store")) as store:
        results = pd.DataFrame(
            {"data": name, **trial}
            for name, data in data_sets.items()
            for trial in trials(store, data, arguments.rows, arguments.seed)
        )
    print("AUROC of each signal; gain is reliability's over the best single signal.")
    print("Floor: the calibration error that sampling alone would give.")
    print("Flagged: the share of rows with the verdict 'no close precedent'.\n")
    print(results.to_string(index=False, float_format="{:.3f}".format))
    print(f"\nGain: mean {results['gain'].mean():+.4f}, least {results['gain'].min():+.4f}")


if __name__ == "__main__":
    main()
