"""Saved explanations, after the cases have changed."""

import io
import json
import pickle
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from rich.console import Console
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

from casestore import (
    Blend,
    CallableActivationExtractor,
    CaseStoreError,
    CustomActivations,
    Embeddings,
    ForestProximity,
    HiddenActivations,
    InputError,
    NotFoundError,
    TreeLeaf,
)
from casestore.present.csv_rows import csv_rows
from tests.explainer.support import load, mixed
from tests.similarity.fakes import mixed_preprocessor, network

X, y, QUERIES, TRUTHS = mixed(200, queries=150)
LABELS = np.array(["paid", "late", "lost"])
IDS = np.array([f"L-{i}" for i in range(200)])
ROW = QUERIES.iloc[0].to_dict() | {"region": "west"}


def fitted(model):
    return make_pipeline(mixed_preprocessor(), model).fit(X, LABELS[y])


MLP = fitted(network())
PREPARED = CallableActivationExtractor(lambda model, rows: model[:-1].transform(rows))
OPTIONS = {
    "features": {"class_weights": {"late": 2.0}, "class_names": {"paid": "Paid"}},
    "manhattan": {"metric": "manhattan", "scale_data": False, "bands": (0.6, 0.5)},
    "activations": {"similarity": HiddenActivations(MLP, output_weighting="predicted_class")},
    "custom": {"similarity": CustomActivations(MLP, PREPARED)},
    "blend": {"similarity": Blend(HiddenActivations(MLP))},
    "tree": {"similarity": TreeLeaf(fitted(DecisionTreeClassifier(random_state=0)), "nearest")},
    "forest": {"similarity": ForestProximity(fitted(RandomForestClassifier(3, random_state=0)))},
    "embeddings": {"similarity": Embeddings(MLP[0]), "metric": "cosine"},
}


def loans(store, labels=LABELS[y]):
    decided = pd.date_range("2024-01-01", periods=200)
    return load(store, X, labels, id=IDS, metadata={"decided": decided})


def outputs(e):
    console = Console(file=io.StringIO(), width=140)
    console.print(e)
    return {
        "record": json.dumps(e.to_dict(), allow_nan=False),
        "summary": e.summary(),
        "html": e.to_html(),
        "terminal": console.file.getvalue(),
        "csv": str(list(csv_rows([e]))),
        "frame": e.to_frame().to_csv(),
        "repr": repr([e, e.neighbors]),
    }


def change_cited_cases(store, cases, explanations, label):
    cited = sorted({case.id for e in explanations for case in e.neighbors})
    store.load(cases.name, QUERIES[:1], label=[label], id=cited[:1], metadata={"decided": [None]})
    cases.delete(cited[1:])
    cases.refit()


@pytest.mark.parametrize("name", OPTIONS)
def test_read_back_unchanged(shared_store, name):
    cases = loans(shared_store)
    explainer = cases.explainer(model=MLP, opposing=2, **OPTIONS[name])
    made = [
        explainer.explain_instance(ROW, 4, "late"),
        explainer.explain_instance(ROW, return_provenance=False, distance_weighted=False),
        explainer.explain_instance(ROW, where={"decided": {"<": "2020-01-01"}}),
        explainer.explain_batch(QUERIES[:40])[37],
        explainer.explain_case("L-11"),
    ]
    for number, e in enumerate(made):
        cases.save(e, f"D-{number}")
    change_cited_cases(shared_store, cases, made, "lost")
    for number, e in enumerate(made):
        assert outputs(cases.saved(f"D-{number}")) == outputs(e)


def test_regression_is_read_back_unchanged(shared_store):
    cases = loans(shared_store, X["income"] * 1.7)
    made = [
        cases.explainer().explain_instance(ROW, 0, 2.5, 1 / 3),
        cases.explainer().explain_case("L-3"),
    ]
    for number, e in enumerate(made):
        cases.save(e, number)
    change_cited_cases(shared_store, cases, made, 0.5)
    assert [outputs(cases.saved(number)) for number in range(2)] == list(map(outputs, made))


def test_cases_without_features_are_read_back_unchanged(shared_store):
    vectors = np.random.default_rng(0).normal(size=(200, 9))
    cases = load(shared_store, None, y, embeddings={"v": vectors})
    e = cases.explainer().explain_instance(vectors[0] + 0.1, predicted_class=1)
    cases.save(e, "D")
    assert outputs(cases.saved("D")) == outputs(e)


def test_another_process_reads_it_without_the_model(shared_store):
    cases = loans(shared_store)
    explainer = cases.explainer(**OPTIONS["forest"])
    explainer.calibrate(QUERIES, LABELS[TRUTHS])
    e = explainer.explain_instance(ROW)
    cases.save(pickle.loads(pickle.dumps(e)), "D")
    program = (
        "import json, casestore\n"
        "with casestore.CaseStore(input()) as store:\n"
        f"    print(json.dumps(store[{cases.name!r}].saved('D').to_dict()))"
    )
    printed = subprocess.check_output(
        [sys.executable, "-c", program], input=shared_store.conninfo, text=True
    )
    assert e.reliability is not None
    assert json.loads(printed) == e.to_dict()


def test_listing_and_references(shared_store):
    cases = loans(shared_store)
    explainer = cases.explainer(model=MLP)
    first, second = explainer.explain_instance(ROW), explainer.explain_case("L-11")
    cases.save(first, "first")
    cases.save(second, "second")
    listed = cases.list_saved()
    assert listed["verdict"].tolist() == [first.verdict, second.verdict]
    assert listed["case_set_version"].tolist() == [cases.version] * 2
    assert listed["model_fingerprint"].notna().all()
    assert cases.list_saved(citing=first.neighbors[0].id)["reference"].tolist() == ["first"]
    assert cases.list_saved(citing="L-11")["reference"].tolist() == ["second"]
    with pytest.raises(InputError, match="taken"):
        cases.save(second, "first")
    with pytest.raises(InputError, match="does not come from"):
        loans(shared_store).save(first, "first")
    with pytest.raises(CaseStoreError, match="just made"):
        cases.save(cases.saved("first"), "third")
    cases.delete_saved("first")
    with pytest.raises(NotFoundError):
        cases.saved("first")


def assert_all_outputs_work(e):
    for name, text in outputs(e).items():
        assert not re.search(r"\b(nan|None)\b", text), name
    for kind in ("bar", "radar", "parallel"):
        figure = e.plot(kind)
        texts = [text.get_text() for legend in figure.legends for text in legend.get_texts()]
        assert texts
        assert not re.search(r"\b(nan|None)\b", " ".join(texts))


@pytest.mark.parametrize("task", ["classification", "regression"])
@pytest.mark.parametrize("erased", ["a neighbour", "every neighbour", "the explained case"])
def test_erasure_blanks_a_case(shared_store, task, erased):
    cases = loans(shared_store, LABELS[y] if task == "classification" else X["income"] * 1.7)
    e = cases.explainer().explain_case("L-12", k=3)
    cases.save(e, "D")
    cited = [case.id for case in e.neighbors]
    ids = {"a neighbour": cited[:1], "every neighbour": cited}.get(erased, ["L-12"])
    cases.erase(ids)

    saved = cases.saved("D")
    assert [case.erased for case in saved.neighbors] == [case_id in ids for case_id in cited]
    assert (saved.verdict, saved.correspondence) == (e.verdict, e.correspondence)
    assert np.isnan(saved.neighbors[0].distance)
    assert saved.nearest_distance is None
    assert "erased after this explanation was saved" in saved.summary()
    assert_all_outputs_work(saved)
    everything = " ".join(outputs(saved).values())
    for case_id in ids:
        assert not re.search(rf"{case_id}\b", everything)
        assert repr(X["income"][case_id == IDS].item()) not in everything
    if erased == "the explained case":
        assert saved.compare(0) == []
        assert "(missing)" not in saved.summary()
