"""Granting: checking a policy's terms, and building the spaces that its role may search."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

from psycopg.types.json import Jsonb

from casestore.db.catalogue import Description
from casestore.db.connection import Connection, fetch, fetch_value
from casestore.db.link import Link
from casestore.errors import InputError, InputTypeError, NotFoundError
from casestore.explaining.settings import whole_number
from casestore.ingest.options import listed
from casestore.ingest.values import to_number, to_text
from casestore.limits import MAX_K
from casestore.schema import Schema
from casestore.search.filters import filter_json
from casestore.search.recipe import Recipe, default_strategy, resolve_metric
from casestore.search.spaces import ensure_space
from casestore.similarity import Features, Similarity

Names = Sequence[str] | str | None


@dataclass(frozen=True)
class ReaderTerms:
    features: Names
    metadata: Names
    pseudonyms: Names
    where: Mapping[str, Any] | None
    max_k: int
    cases_per_day: int | None
    similarity: Similarity | Sequence[Similarity] | None
    metric: str
    scale_data: bool


def grant_reader(link: Link, role: str, name: str, terms: ReaderTerms) -> None:
    policy: dict[str, Any] = {"max_k": _max_k(terms.max_k), "cases_per_day": None}
    if terms.cases_per_day is not None:
        policy["cases_per_day"] = whole_number("cases_per_day", terms.cases_per_day, 1)
    with link.reading_all(name, "grant access") as (connection, case_set):
        connection.execute("SELECT casestore_internal.grantee_named(%s)", [role])
        schema = case_set.schema
        features = schema.feature_names if terms.features is None else listed(terms.features)
        id_names = {"id", schema.id.name} if schema.id else {"id"}
        id_names -= {column.name for column in schema.metadata}
        pseudonyms = [key for key in listed(terms.pseudonyms) if key not in id_names]
        _check_names(schema, features, "feature", "embedding")
        _check_names(schema, [*listed(terms.metadata), *pseudonyms], "metadata")
        visible = [n for n in (*features, *listed(terms.metadata)) if n not in pseudonyms]
        row_filter = _row_filter(schema, terms.where)

        recipes = _recipes(case_set, visible, terms, row_filter)
        for recipe in recipes:
            _check_inputs(connection, ensure_space(link, connection, case_set, recipe), visible)
        policy |= {
            "columns": visible + pseudonyms,
            "pseudonyms": pseudonyms,
            "pseudonymous_ids": not id_names.isdisjoint(listed(terms.pseudonyms)),
            "row_filter": row_filter,
            "default_fingerprint": recipes[0].fingerprint,
        }
        _set_policy(connection, name, role, policy)


def _row_filter(schema: Schema, where: Mapping[str, Any] | None) -> dict[str, Any]:
    """With the label by its own name, or a later column called "label" would change the meaning."""
    conditions = filter_json(schema, where)
    if "label" in conditions and all(column.name != "label" for column in schema.columns):
        if schema.label.name in conditions:
            raise InputError(f"where has both 'label' and {schema.label.name!r}. Use one of them.")
        conditions[schema.label.name] = conditions.pop("label")
    return conditions


def _recipes(
    case_set: Description, visible: list[str], terms: ReaderTerms, row_filter: dict[str, Any]
) -> list[Recipe]:
    """The default space first, then those that were asked for."""
    view = case_set.restricted_to(visible)
    given = terms.similarity
    strategies = [given] if isinstance(given, Similarity) else list(given or ())
    if not all(isinstance(strategy, Similarity) for strategy in strategies):
        raise InputTypeError(
            "similarity must be a strategy, such as ForestProximity(model), or a list."
        )

    def recipe(strategy: Similarity, metric: str, scaled: bool) -> Recipe:
        schema = view if type(strategy) is Features else case_set.schema
        if strategy.inputs(schema) != strategy.inputs(view):
            raise _hidden_inputs(strategy.name, set(strategy.inputs(schema)) - set(visible))
        return Recipe(strategy, schema, resolve_metric(metric, strategy), scaled, row_filter)

    recipes = []
    if view.features or view.embeddings:
        recipes.append(recipe(default_strategy(view), "euclidean", True))
        strategies = strategies or [default_strategy(view)]
    for strategy in strategies:
        variants = [strategy.for_prediction(variant) for variant in strategy.variants()]
        recipes += [recipe(each, terms.metric, terms.scale_data) for each in variants or [strategy]]
    if not recipes:
        raise InputError("A reader needs something to search by. Grant a feature or an embedding.")
    return recipes


def _check_inputs(connection: Connection, space: int, visible: list[str]) -> None:
    """A model may turn out to take columns that its strategy does not name."""
    [(strategy, inputs)] = fetch(
        connection,
        """SELECT s.strategy, ARRAY(SELECT c.name FROM casestore_data.columns c
            WHERE c.case_set = s.case_set AND c.ordinal <@ s.inputs)
        FROM casestore_data.spaces s WHERE s.id = %s""",
        [space],
    )
    if hidden := set(inputs) - set(visible):
        raise _hidden_inputs(strategy, hidden)


def _hidden_inputs(strategy: str, hidden: set[str]) -> InputError:
    return InputError(
        f"The {strategy} space depends on {', '.join(sorted(hidden)[:10])}, which this policy "
        "hides, and distances would give those values away. Grant them, or leave the space out."
    )


def grant_aggregate(
    link: Link,
    role: str,
    name: str,
    *,
    ranges: Mapping[str, tuple[Any, Any]],
    categories: Mapping[str, Sequence[Any]],
    classes: Sequence[Any],
    epsilon: float,
    budget: float,
    max_k: int,
) -> None:
    is_numeric = isinstance(epsilon, Real) and isinstance(budget, Real)
    if not (is_numeric and 1e-6 <= epsilon <= budget < math.inf):
        raise InputError(
            f"epsilon ({epsilon!r}) is what one count spends of the budget ({budget!r}). Both must "
            "be positive numbers, and the budget no smaller."
        )
    with link.reading_all(name, "grant access") as (connection, case_set):
        connection.execute("SELECT casestore_internal.grantee_named(%s)", [role])
        schema, names = case_set.schema, [*ranges, *categories]
        if schema.task != "classification" or not names or not len(classes):
            raise InputError(
                "An aggregate-only policy counts labels: it needs a case set with classes, those "
                "classes declared, and at least one declared range or list of categories."
            )
        _check_names(schema, names, "feature")
        declared = _declared(schema, ranges, categories)
        recipe = Recipe(Features(), case_set.restricted_to(names), declared=declared)
        ensure_space(link, connection, case_set, recipe)
        policy = {
            "columns": names,
            "pseudonymous_ids": True,
            "row_filter": {},
            "default_fingerprint": recipe.fingerprint,
            "max_k": _max_k(max_k),
            "epsilon": float(epsilon),
            "budget": float(budget),
            "declared_classes": [to_text(schema.label, label) for label in classes],
        }
        _set_policy(connection, name, role, policy)


def _declared(
    schema: Schema, ranges: Mapping[str, Any], categories: Mapping[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    bounds, texts = {}, {}
    for column in schema.features:
        if column.name in (ranges if column.categorical else categories):
            right = "categories" if column.categorical else "ranges"
            raise InputError(f"{column.name!r} must be declared under {right}.")
        if column.name in categories:
            texts[column.name] = [to_text(column, value) for value in categories[column.name]]
        elif column.name in ranges:
            ends = [to_number(column, end) for end in ranges[column.name]]
            if len(ends) != 2 or not ends[0] < ends[1]:
                raise InputError(f"The range of {column.name!r} must be (lowest, highest).")
            bounds[column.name] = tuple(ends)
    return bounds, texts


def _set_policy(connection: Connection, name: str, role: str, policy: dict[str, Any]) -> None:
    sql = "SELECT casestore_internal.set_policy(%s, %s, %s)"
    fetch_value(connection, sql, [name, role, Jsonb(policy)])


def _max_k(value: int) -> int:
    return min(whole_number("max_k", value, 1), MAX_K)


def _check_names(schema: Schema, names: Sequence[str], *roles: str) -> None:
    allowed = [column.name for column in schema.columns if column.role in roles]
    if unknown := sorted(set(names) - set(allowed)):
        raise NotFoundError(
            f"The case set has no {roles[0]} column {unknown[0]!r}. Choose from: "
            f"{', '.join(allowed[:50]) or '(none)'}."
        )
