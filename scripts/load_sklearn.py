"""Load one of the data sets that come with scikit-learn."""

from enum import StrEnum
from typing import Annotated

import typer

from casestore.cli import load, run_script
from casestore.cli import options as o


class DataSet(StrEnum):
    iris = "iris"
    wine = "wine"
    breast_cancer = "breast_cancer"
    digits = "digits"
    diabetes = "diabetes"


def load_sklearn(
    data_set: Annotated[DataSet, typer.Argument(help="Which set.")],
    name: Annotated[
        o.Text, o.option("CASE_SET", "By default the set's own name.", "--name")
    ] = None,
    dry_run: load.DryRun = False,
    store: o.Store = None,
    role: o.Role = None,
) -> None:
    """Load a data set that comes with scikit-learn, with its own features and targets."""
    from sklearn import datasets

    data = getattr(datasets, f"load_{data_set}")(as_frame=True)
    load.load_and_report(
        name or data_set.value, data.data, store, role, dry_run, label=data.target,
        task="classification" if "target_names" in data else "regression",
        source=f"sklearn.datasets.load_{data_set}",
    )  # fmt: skip


if __name__ == "__main__":
    run_script(load_sklearn)
