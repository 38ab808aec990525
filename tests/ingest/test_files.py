import gzip
import io

import pandas as pd
import pytest

from casestore.errors import InputError
from casestore.ingest import sources
from casestore.ingest.table import LoadOptions, open_table

PLAIN = "pay,day,owner,y\n1234.5,2024-01-31,true,a\n2.25,2024-02-01,false,b\n"
EXPECTED = [[1234.5, 19753, 1], [2.25, 19754, 0]]


@pytest.fixture
def load(tmp_path):
    def read(content, name="t.csv", **options):
        if content is not None:
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return list(open_table(tmp_path / name, LoadOptions(label="y", **options), None).batches())

    return read


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + PLAIN.replace("\n", "\r\n"),
        "Loans,,,\n\n" + PLAIN.replace("\n2", "\n,,,\n  \n2"),
        PLAIN.replace(",", ", ").replace("1234.5", '"1,234.5"'),
        "Report\nPAY;Day;owner;Y\n1.234,5;31.01.2024;TRUE;a\n2,25;01.02.2024;False;b\n",
        "pay\tday\towner\ty\n1 234.5\t1/31/2024\ttrue\ta\n2.25\t2/1/2024\tfalse\tb",
        PLAIN.replace("2024-01-31", "31 Jan 2024"),
    ],
)
def test_spellings_of_one_table_agree(load, text):
    (batch,) = load(text)
    assert (batch.numbers.tolist(), batch.labels.tolist()) == (EXPECTED, ["a", "b"])


def test_formats_agree(load, tmp_path):
    frame = pd.read_csv(io.StringIO(PLAIN))
    frame.to_json(tmp_path / "t.jsonl", orient="records", lines=True)
    frame["day"] = pd.to_datetime(frame.day).dt.date
    frame.to_parquet(tmp_path / "t.parquet")
    frame.to_excel(tmp_path / "t.xlsx", index=False, startrow=2, startcol=1)
    (tmp_path / "t.CSV.GZ").write_bytes(gzip.compress(PLAIN.encode()))
    for name in ("t.jsonl", "t.parquet", "t.xlsx", "t.CSV.GZ"):
        assert load(None, name)[0].numbers.tolist() == EXPECTED


def test_words_and_codes_stay_as_typed(load):
    (batch,) = load("id,country,n,y\n007,NA,?,None\n7,NO,2,Some\n", id="id")
    assert batch.ids.tolist() == ["007", "7"]
    assert (batch.texts[0, 0], batch.labels[0]) == ("NA", "None")
    assert pd.isna(batch.numbers[:, 0]).tolist() == [True, False]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("x,y\n" + "1,a\n" * 50 + "\noops,b\n", "line 53, column 'x': 'oops'"),
        ("x,y\n01/02/2024,a\n", "line 2.*date_format"),
        ("x;y\n1.234;a\n", "line 2.*decimal"),
        ("x,y\n1,a\ninf,b\n", "line 3.*infinite"),
        ('x,y\n1,a\n2,"b\n3,c\n', "line 3.*quote"),
        ("x,y\n1,a\n2,b,c\n3,a\n", "line 3.*field count is 3"),
        ("1,5,n\n2,6,y\n3,7,n\n", "no header.*names"),
        ("1,a\n2,b\n", "no header.*names"),
        (b"x,y\n1,caf\xe9\n", "encoding"),
    ],
)
def test_faults_are_located(load, monkeypatch, content, message):
    monkeypatch.setattr(sources, "CHUNK_ROWS", 8)
    with pytest.raises(InputError, match=message):
        load(content)


def test_options_settle_what_content_cannot(load):
    options = {"decimal": ",", "date_format": "%d/%m/%Y", "encoding": "utf-16"}
    (batch,) = load(
        "|note\n1.234;01/02/2024;é\n2;01/02/2024;b\n".encode("utf-16"),
        names=["x", "day", "y"],
        **options,
    )
    assert (batch.numbers[0].tolist(), batch.labels[0]) == ([1234, 19754], "é")


def test_quoted_json_numbers_are_numbers_only_in_features(load):
    (batch,) = load('{"x": "1.5", "y": "1"}\n{"x": "2", "y": "01"}\n', "t.jsonl")
    assert (batch.numbers.tolist(), batch.labels.tolist()) == ([[1.5], [2]], ["1", "01"])
