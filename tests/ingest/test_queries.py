import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from xgboost import XGBClassifier

from casestore.errors import InputError
from casestore.ingest.queries import read_aligned, read_queries, read_query_file, stored_queries
from casestore.ingest.table import LoadOptions, open_table

X = pd.DataFrame({"size": np.arange(90) / 7, "code": pd.Categorical([10, 20, 30] * 30)})
Y = (X.code == 20).astype(int)


def table_of(data, label=Y, **options):
    return open_table(data, LoadOptions(label=label, **options), None)


@pytest.mark.parametrize(
    "query",
    [
        [1.5, 20],
        (1.5, "20"),
        np.array([[1.5, 20.0]]),
        sparse.csr_matrix([[1.5, 20]]),
        {"code": 20.0, "size": 1.5, "other": "x"},
        pd.Series({"code": 20, "size": 1.5}),
        pd.DataFrame({"code": [20], "size": [1.5]}),
    ],
)
def test_every_form_of_a_row_agrees(query):
    assert read_queries(query, table_of(X).schema, single=True).samples.tolist() == [[1.5, 20]]


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ([1], "1 values"),
        ({"size": 1}, "missing: 'code'"),
        ([np.inf, 10], "infinite"),
        (X, "one row"),
    ],
)
def test_bad_queries_are_named(query, message):
    with pytest.raises(InputError, match=message):
        read_queries(query, table_of(X).schema, single=True)


@pytest.mark.parametrize(
    "model",
    [
        LGBMClassifier(n_estimators=3, min_data_per_group=1, verbose=-1, n_jobs=1),
        XGBClassifier(n_estimators=3, enable_categorical=True, n_jobs=1),
        make_pipeline(make_column_transformer((OneHotEncoder(), ["code"])), LogisticRegression()),
    ],
    ids=["lightgbm", "xgboost", "pipeline"],
)
def test_models_predict_as_on_the_users_frame(model, tmp_path):
    expected = model.fit(X, Y).predict_proba(X)[1:2]
    table = table_of(X)
    X[1:2].to_csv(tmp_path / "q.csv", index=False)
    from_file = next(read_query_file(tmp_path / "q.csv", table.schema, LoadOptions(), []))
    given = ({"code": "20", "size": 1 / 7}, X[1:2][["code", "size"]], from_file)
    views = [read_queries(query, table.schema, single=True) for query in given]
    for rows in [*views, stored_queries(next(table.batches()), table.schema).slice(1, 2)]:
        np.testing.assert_allclose(model.predict_proba(rows.for_model(model)), expected)


def test_models_get_ignored_columns_but_not_the_label():
    frame = pd.DataFrame({"a": [1.0, 2.0], "junk": [5.0, 6.0], "b": [3.0, 4.0], "y": [0, 1]})
    rows = read_queries(frame, table_of(frame, "y", ignore=["junk"]).schema, single=False)
    assert list(rows.for_model(lambda rows: 0)) == ["a", "junk", "b"]
    on_arrays = LogisticRegression().fit(frame[["a", "b"]].to_numpy(), frame.y)
    assert rows.for_model(on_arrays).tolist() == [[1, 3], [2, 4]]


def test_embeddings_come_by_name_or_bare():
    schema = table_of(None, [0, 1], embeddings={"e": np.eye(2)}).schema
    for query in ([0.5, 1], {"e": [0.5, 1]}):
        assert read_queries(query, schema, single=True).column("e").tolist() == [[0.5, 1]]


def test_predictions_are_matched_by_position():
    assert read_aligned(np.array([[1], [0]]), 2, "predictions", None) == [1, 0]
    with pytest.raises(InputError, match="3 values for 2 rows"):
        read_aligned([1, 0, 1], 2, "predictions", None)
    with pytest.raises(InputError, match="index"):
        read_aligned(pd.Series([1, 0], [1, 0]), 2, "predictions", pd.RangeIndex(2))


def test_binned_columns_are_categories_and_reach_the_model_unchanged():
    binned = pd.DataFrame({"band": pd.cut(X["size"], [-1, 5, 20])})
    rows = read_queries(binned[:1], table_of(binned).schema, single=True)
    assert rows.samples.tolist() == [["(-1, 5]"]]
    pd.testing.assert_frame_equal(rows.for_model(lambda rows: 0), binned[:1])
