"""`casestore grant`, `grants` and `revoke`."""

from enum import StrEnum
from typing import Annotated, Any

import typer

from casestore.cli import models
from casestore.cli import options as o
from casestore.cli.options import Text, Texts, items, option
from casestore.cli.output import say, show_records
from casestore.cli.stores import open_store


class Access(StrEnum):
    reader = "reader"
    loader = "loader"
    auditor = "auditor"
    aggregate = "aggregate"


Grantee = Annotated[str, typer.Argument(metavar="ROLE", help="An existing database role.")]
OptionalName = Annotated[Text, typer.Argument(metavar="CASE_SET", help="The case set's name.")]


def grant(
    grantee: Grantee,
    name: OptionalName = None,
    access: Annotated[Access, typer.Option("--as", help="The kind of access.")] = Access.reader,
    features: Annotated[
        Texts, option("COLUMNS", "Features it may see. [default: all]", "--features")
    ] = None,
    metadata: Annotated[
        Texts, option("COLUMNS", "Metadata it may see. [default: none]", "--metadata")
    ] = None,
    pseudonyms: Annotated[
        Texts, option("COLUMNS", "Metadata, or id, to show as pseudonyms.", "--pseudonyms")
    ] = None,
    where: o.Where = None,
    max_k: Annotated[
        int | None, option("N", "The most cases per query. [default: 100]", "--max-k", min=1)
    ] = None,
    cases_per_day: Annotated[
        Text,
        option("N|unlimited", "The most per login and day. [default: 100000]", "--cases-per-day"),
    ] = None,
    similarity: models.SimilarityOption = None,
    model: models.ModelFile = None,
    metric: Annotated[o.Metric | None, typer.Option(help="Also build a space with it.")] = None,
    classes: Annotated[
        Texts, option("A,B,...", "Aggregate: the labels that may be counted.", "--classes")
    ] = None,
    budget: Annotated[
        float | None, option("NUMBER", "Aggregate: the total epsilon.", "--budget")
    ] = None,
    epsilon: Annotated[
        float | None,
        option("NUMBER", "Aggregate: what one count spends. [default: 1]", "--epsilon"),
    ] = None,
    ranges: Annotated[
        Texts, option("COLUMN=LOW..HIGH", "Aggregate: a numeric feature to use.", "--range")
    ] = None,
    categories: Annotated[
        Texts, option("COLUMN=A,B,...", "Aggregate: a category to use.", "--categories")
    ] = None,
    store: o.Store = None,
    role: o.Role = None,
) -> None:
    """Give a database role access.

    A reader sees the cases that its policy allows; granting again replaces the policy. A loader
    writes cases but reads none. An auditor reads the audit of the whole store. An aggregate role
    gets only differentially private counts.
    """
    for_readers = {
        "--features": features, "--metadata": metadata, "--pseudonyms": pseudonyms,
        "--where": where, "--cases-per-day": cases_per_day, "--similarity": similarity,
        "--model": model, "--metric": metric, "--max-k": max_k,
    }  # fmt: skip
    for_counts = {
        "--classes": classes, "--budget": budget, "--epsilon": epsilon, "--range": ranges,
        "--categories": categories, "--max-k": max_k,
    }  # fmt: skip
    usable = {Access.reader: set(for_readers), Access.aggregate: set(for_counts)}.get(access, ())
    # A restriction that was dropped in silence would grant more than was meant.
    for flag, value in (for_readers | for_counts).items():
        if value is not None and flag not in usable:
            raise typer.BadParameter(f"{flag} does not apply with --as {access}.")
    if (name is None) != (access == Access.auditor):
        raise typer.BadParameter(
            "An auditor reads the whole audit. Leave out the case set."
            if name
            else "Name a case set."
        )
    if access == Access.aggregate and not (classes and budget is not None):
        raise typer.BadParameter("--as aggregate needs --classes and --budget.")
    if model and similarity in (None, models.Strategy.features):
        raise typer.BadParameter("--model needs --similarity forest, leaf or activations.")
    limits = _given(max_k=max_k, epsilon=epsilon, metric=metric and metric.value)
    limits |= _daily_limit(cases_per_day)

    from casestore.cli.conditions import parse_where, typed

    with open_store(store, role) as opened:
        if name is None:
            opened.grant_auditor(grantee)
        elif access == Access.loader:
            opened.grant_loader(grantee, name)
        elif budget is not None:
            opened.grant_aggregate(
                grantee, name, budget=budget, **limits,
                classes=[typed(opened[name].schema.label, text) for text in items(classes)],
                ranges={key: _ends(text) for key, text in _declared(ranges, "--range")},
                categories={k: items([text]) for k, text in _declared(categories, "--categories")},
            )  # fmt: skip
        else:
            with models.running_model(model):
                opened.grant(
                    grantee, name, None if features is None else items(features), items(metadata),
                    pseudonyms=items(pseudonyms), where=parse_where(where, opened[name].schema),
                    similarity=models.similarity_for(similarity, models.read_model(model)),
                    **limits,
                )  # fmt: skip
    say(f"Granted {grantee!r} {access} access to {repr(name) if name else 'the audit'}.")


def grants(format: o.Format = o.Listing.text, store: o.Store = None, role: o.Role = None) -> None:
    """List who has which access."""
    with open_store(store, role) as opened:
        show_records(opened.grants().convert_dtypes(), format, "Only the owner has access.")


def revoke(
    grantee: Grantee, name: OptionalName = None, store: o.Store = None, role: o.Role = None
) -> None:
    """Take away a role's access to a case set, or to everything."""
    with open_store(store, role) as opened:
        opened.revoke(grantee, name)
    say(f"Revoked the access of {grantee!r} to {repr(name) if name else 'the store'}.")


def _given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def _daily_limit(text: Text) -> dict[str, int | None]:
    if text is None:
        return {}
    if text != "unlimited" and not text.isdecimal():
        raise typer.BadParameter(
            "Give a whole number or 'unlimited'.", param_hint="--cases-per-day"
        )
    return {"cases_per_day": None if text == "unlimited" else int(text)}


def _declared(given: Texts, flag: str) -> list[tuple[str, str]]:
    parts = [text.partition("=") for text in given or ()]
    if not all(name and values for name, _, values in parts):
        raise typer.BadParameter("Write COLUMN= and then its values.", param_hint=flag)
    return [(name, values) for name, _, values in parts]


def _ends(text: str) -> tuple[str, str]:
    low, _, high = text.partition("..")
    return low, high
