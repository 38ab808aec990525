"""What starting costs."""

import numpy as np

from benchmarking import bench as b
from benchmarking.bench import Bench
from casestore import CaseExplainer, CaseStore


def run(bench: Bench) -> None:
    data = bench.preferring("forest_cover")[0]
    bench.loaded(data)
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(150, 4)), rng.integers(0, 3, 150)
    first = b.seconds(lambda: CaseExplainer(X, y))

    def reopen() -> None:
        with CaseStore(bench.folder) as store:
            store[data.name].explainer().explain_instance(
                data.rows[0], predicted_class=data.truths[0]
            )

    tasks = {
        '`python -c "import typer"`': lambda: b.python("-c", "import typer"),
        "`casestore --help`": lambda: b.python("-m", "casestore", "--help"),
        "`casestore list`": lambda: b.python("-m", "casestore", "list", "--store", bench.folder),
        f"Open the running store and explain one row of {data.name}": reopen,
        "A further `CaseExplainer(X, y)`, 150 x 4": lambda: CaseExplainer(X, y),
    }
    times = bench.race({name: _timer(task) for name, task in tasks.items()})
    rows = [
        {
            "Work": name,
            "Median": b.median(values),
            "Range": f"{b.figure(min(values))}-{b.figure(max(values))}",
        }
        for name, values in times.items()
    ]
    rows.append({"Work": "The first, which starts a server", "Median": b.figure(first * 1000)})
    b.print_table("Starting (ms)", rows)


def _timer(task: b.Work) -> b.Timer:
    return lambda: b.seconds(task) * 1000
