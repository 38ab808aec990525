"""`casestore demo`."""

from contextlib import ExitStack
from typing import Annotated

from casestore.cli import options as o
from casestore.cli.output import console

CASE_SET = "breast_cancer_demo"
_FEATURES_SHOWN = 8


def demo(
    store: Annotated[
        o.Text, o.option("FOLDER|URL", "Keep the cases here, not in a temporary store.", "--store")
    ] = None,
    role: o.Role = None,
) -> None:
    """Explain a right and a wrong prediction on real data."""
    from sklearn.datasets import load_breast_cancer
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.model_selection import train_test_split

    from casestore import CaseStore
    from casestore.cli.audit import print_entries
    from casestore.db.embedded import EmbeddedServer
    from casestore.present.terminal import TerminalView

    data = load_breast_cancer(as_frame=True)
    diagnoses = data.target.map(dict(enumerate(data.target_names.tolist()))).rename("diagnosis")
    X_train, X_test, y_train, y_test = train_test_split(data.data, diagnoses, random_state=0)
    model = RandomForestClassifier(random_state=0).fit(X_train, y_train)
    predictions = model.predict(X_test)
    is_right = predictions == y_test.to_numpy()

    screen = console()
    screen.print(
        f"A random forest learned from {len(X_train)} tumours of the Wisconsin breast cancer data "
        f"(Wolberg, Mangasarian and Street). "
        f"It gets {is_right.sum()} of {len(X_test)} others right."
    )
    with ExitStack() as cleanup:
        location = store
        if location is None:
            location = cleanup.enter_context(EmbeddedServer.temporary()).conninfo
        opened = cleanup.enter_context(CaseStore(location, role=role))
        cases = opened.load(CASE_SET, X_train, label=y_train, id=X_train.index)
        screen.print(f"Those {len(cases)} cases are now in Postgres, as {CASE_SET}.")
        explainer = cases.explainer(model=model, opposing=1, purpose="demo")
        for title, row in (("right", is_right.argmax()), ("wrong", is_right.argmin())):
            screen.print()
            screen.rule(f"A {title} prediction", style="dim")
            explanation = explainer.explain_instance(X_test.iloc[row], true_class=y_test.iloc[row])
            screen.print(TerminalView(explanation, _FEATURES_SHOWN))
        screen.print()
        screen.rule("Each search was audited before its cases were shown", style="dim")
        print_entries(opened.audit_log(case_set=CASE_SET, action="explain", limit=2))
    screen.print("\nNow with your own data: casestore load --help")
