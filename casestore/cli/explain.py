"""`casestore explain`."""

from contextlib import closing
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from casestore.cli import models
from casestore.cli import options as o
from casestore.cli.options import Text, Texts, items, option
from casestore.cli.output import format_for, writing
from casestore.cli.stores import open_store

_DEFAULT_K = 5


class Format(StrEnum):
    text = "text"
    json = "json"
    csv = "csv"
    html = "html"


class Algorithm(StrEnum):
    auto = "auto"
    brute = "brute"
    hnsw = "hnsw"
    kd_tree = "kd_tree"
    ball_tree = "ball_tree"


def explain(
    name: o.CaseSetName,
    file: Annotated[
        Path | None, typer.Argument(metavar="FILE", help="The rows to explain.")
    ] = None,
    cases: Annotated[
        Texts, option("IDS", "Explain stored cases instead of a file.", "--case")
    ] = None,
    predicted: Annotated[Text, option("COLUMN", "The file's predictions.", "--predicted")] = None,
    prediction: Annotated[
        Text, option("LABEL", "One prediction for every row or case.", "--prediction")
    ] = None,
    model: models.ModelFile = None,
    classes: Annotated[
        Texts, option("A,B,...", "The labels that the model's 0, 1, ... stand for.", "--classes")
    ] = None,
    true: Annotated[Text, option("COLUMN", "The file's right answers.", "--true")] = None,
    similarity: models.SimilarityOption = None,
    k: Annotated[int | None, option("N", "How many neighbours. [default: 5]", "-k", min=1)] = None,
    opposing: Annotated[
        int | None,
        option(
            "N",
            "How many nearest cases of another label. [default: 1, or 0 for a numeric target]",
            "--opposing",
            min=0,
        ),
    ] = None,
    where: o.Where = None,
    exclude: Annotated[Texts, option("IDS", "Cases to leave out.", "--exclude")] = None,
    metric: Annotated[o.Metric, typer.Option(help="The distance.")] = o.Metric.euclidean,
    algorithm: Annotated[Algorithm, typer.Option(help="All are exact but hnsw.")] = Algorithm.auto,
    limit: Annotated[int | None, option("N", "Only the first N rows.", "--limit", min=1)] = None,
    format: Annotated[
        Format | None,
        typer.Option(help="json is one object per line. By default as --output ends, or text."),
    ] = None,
    output: o.Output = None,
    end_user: o.EndUser = None,
    purpose: o.Purpose = None,
    names: o.Names = None,
    separator: o.Separator = None,
    decimal: o.Decimal = None,
    date_format: o.DateFormat = None,
    missing: o.Missing = None,
    encoding: o.Encoding = None,
    sheet: o.Sheet = None,
    store: o.Store = None,
    role: o.Role = None,
) -> None:
    """Explain predictions with the most similar cases.

    Give a file of rows, with their predictions in a column or from a model. A stored case is left
    out of its own neighbours, and without a prediction its own label is explained.
    """
    _check_combination(file, items(cases), predicted, prediction, true, model, classes)
    format = format or format_for(output, Format.text)
    from casestore.cli.conditions import parse_where, typed
    from casestore.cli.explanations import write_explanations
    from casestore.cli.questions import Questions

    with writing(output, file, model) as out, open_store(store, role) as opened:
        case_set = opened[name]
        schema, most = case_set.schema, case_set.max_k
        k = k or min(_DEFAULT_K, most or _DEFAULT_K)
        if opposing is None:
            opposing = int(schema.task == "classification" and (most is None or k < most))
        scope = {"where": parse_where(where, schema), "exclude": items(exclude) or None}
        predictor = models.read_model(model)
        with models.running_model(model):
            explainer = case_set.explainer(
                k=k, opposing=opposing, metric=metric.value, algorithm=algorithm.value,
                model=predictor, similarity=models.similarity_for(similarity, predictor),
                end_user=end_user, purpose=purpose,
            )  # fmt: skip
            questions = Questions(
                explainer, schema, scope, predictor,
                prediction=None if prediction is None else typed(schema.label, prediction),
                classes=[typed(schema.label, text) for text in items(classes)],
            )  # fmt: skip
            if file is None:
                stream = questions.about_cases(items(cases)[:limit])
            else:
                reading = o.file_options(
                    names, separator, decimal, date_format, missing, encoding, sheet
                )
                stream = questions.about_file(file, reading, predicted, true, limit, out.isatty())
            with closing(stream):
                write_explanations(stream, format, out, name, schema)


def _check_combination(
    file: Path | None,
    cases: list[str],
    predicted: Text,
    prediction: Text,
    true: Text,
    model: Path | None,
    classes: Texts,
) -> None:
    if (file is None) != bool(cases):
        raise typer.BadParameter("Give either a file of rows or --case ID.")
    if cases and (predicted or true):
        raise typer.BadParameter(
            "--predicted and --true name columns of a file. With --case, use --prediction LABEL."
        )
    if predicted and prediction is not None:
        raise typer.BadParameter("Give --predicted or --prediction, not both.")
    if file and not (predicted or model or prediction is not None):
        raise typer.BadParameter(
            "Say what was predicted: --predicted COLUMN, --model FILE or --prediction LABEL."
        )
    if classes and (not model or predicted or prediction is not None):
        raise typer.BadParameter("--classes applies only to the predictions of a --model.")
