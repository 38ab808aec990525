"""Load a data set from OpenML by its name."""

from http.client import HTTPException
from typing import Annotated

import typer

from casestore import InputError
from casestore.cli import load, run_script
from casestore.cli import options as o


def load_openml(
    data_set: Annotated[str, typer.Argument(metavar="DATA_SET", help="Its name on OpenML.")],
    version: Annotated[
        int | None, o.option("N", "By default the oldest active one.", "--version")
    ] = None,
    name: Annotated[
        o.Text, o.option("CASE_SET", "By default the set's own name.", "--name")
    ] = None,
    label: Annotated[o.Text, o.option("COLUMN", "By default the set's target.", "--label")] = None,
    id: load.Id = None,
    metadata: load.Metadata = None,
    ignore: load.Ignore = None,
    types: load.Types = None,
    task: load.TaskOption = None,
    dry_run: load.DryRun = False,
    store: o.Store = None,
    role: o.Role = None,
) -> None:
    """Download a data set from OpenML and load it. scikit-learn caches the download."""
    from sklearn.datasets import fetch_openml

    try:
        data = fetch_openml(data_set, version=version or "active", as_frame=True)
    except (OSError, ValueError, HTTPException) as error:
        raise InputError(
            f"Cannot get {data_set!r} from OpenML: {error}. Check the name, the version and the "
            "network."
        ) from None
    if label is None and len(data.target_names) != 1:
        raise InputError(f"{data_set!r} has no single target. Choose a column with --label.")
    details = data.details
    load.load_and_report(
        name or data_set, data.frame, store, role, dry_run,
        **load.column_options(label or data.target_names[0], id, metadata, ignore, types, task),
        source=f"OpenML {details['name']} version {details['version']} (data id {details['id']})",
    )  # fmt: skip


if __name__ == "__main__":
    run_script(load_openml)
