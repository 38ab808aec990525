"""Rows of a file, or stored cases, as a stream of explanations."""

from collections.abc import Generator, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from casestore import CaseExplainer, Explanation
from casestore.cli.classes import ClassMatcher
from casestore.cli.failures import tell
from casestore.errors import InputError
from casestore.ingest.options import LoadOptions
from casestore.ingest.queries import read_queries, read_query_file
from casestore.present.values import show
from casestore.schema import Schema
from casestore.similarity.prediction import predict

_ROWS_PER_SCREEN = 20


@dataclass
class Questions:
    explainer: CaseExplainer
    schema: Schema
    #: `where` and `exclude`.
    scope: dict[str, Any]
    model: Any
    #: What was predicted for every row, if that is given.
    prediction: Any
    #: The labels that the model knows by number, if it does.
    classes: list[Any]

    def about_file(
        self,
        path: Path,
        reading: dict[str, Any],
        predicted: str | None,
        true: str | None,
        limit: int | None,
        is_watched: bool,
    ) -> Generator[Explanation]:
        outcomes = [name for name in dict.fromkeys((predicted, true)) if name]
        frames = read_query_file(path, self.schema, LoadOptions(**reading), outcomes)
        # A person wants the first results at once, and may not wait for the rest.
        step = _ROWS_PER_SCREEN if is_watched else None
        matcher, done = ClassMatcher(self.explainer.get_training_info()["classes"]), 0
        unfamiliar: set[str] = set()
        id_column = self.schema.id and self.schema.id.name
        for rows in _pieces(frames, limit, step):
            if predicted and (blank := rows[predicted].isna().to_numpy()).any():
                raise InputError(
                    f"{path.name}: data row {done + blank.argmax() + 1:,} has no prediction in "
                    f"{predicted!r}. Fill it in or remove the row."
                )
            queries = rows.drop(columns=[n for n in outcomes if n not in self.schema.feature_names])
            predictions = (
                matcher.matched(rows[predicted], are_truths=False)
                if predicted
                else self._predictions(queries)
            )
            truths = matcher.matched(rows[true], are_truths=True) if true else None
            found = self.explainer.iter_batch(queries, truths, predictions, **self.scope)
            ids = rows[id_column].tolist() if id_column in rows else [None] * len(rows)
            # On a terminal, the search's progress bar must be gone before anything is printed.
            for own_id, explanation in zip(ids, list(found) if is_watched else found, strict=True):
                if id_column and _cites_itself(explanation, own_id):
                    id_column = None  # once is enough
                    tell(
                        f"warning: the row with id {show(own_id)} is a stored case, so it is its "
                        "own precedent. --case explains stored cases without that."
                    )
                explanation.test_index = done
                done += 1
                for feature in explanation.unseen.keys() - unfamiliar:
                    unfamiliar.add(feature)
                    value = show(explanation.unseen[feature])
                    tell(f"warning: no case has {feature} = {value!r}, so it is a mismatch.")
                yield explanation
        if not done:
            tell(f"warning: {path.name} has no rows.")

    def about_cases(self, ids: list[str]) -> Generator[Explanation]:
        rows: list[Any] = ids
        if self.classes:
            # The model's numbers must become labels before a search can take them.
            stored = self.explainer.iter_cases(ids, self.classes[:1] * len(ids), k=1, opposing=0)
            rows = [dict(zip(e.feature_names, e.test_sample, strict=True)) for e in stored]
        yield from self.explainer.iter_cases(ids, self._predictions(rows), **self.scope)

    def _predictions(self, rows: Any) -> list[Any] | None:
        """None leaves them to the explainer."""
        if self.prediction is not None:
            return [self.prediction] * len(rows)
        if not self.classes:
            return None
        given = read_queries(rows, self.schema, single=False).for_model(self.model)
        labels = dict(enumerate(self.classes))
        try:
            return [labels[code] for code in predict(self.model, given, probabilities=False)[0]]
        except KeyError as error:
            raise InputError(
                f"The model predicted {show(error.args[0])}, but --classes names only 0 to "
                f"{len(labels) - 1}. List every class, or leave --classes out."
            ) from None


def _cites_itself(explanation: Explanation, own_id: Any) -> bool:
    # A query's id is typed by its own file, not by the case set.
    return any(case.identical and str(case.id) == str(own_id) for case in explanation.neighbors)


def _pieces(
    frames: Iterator[pd.DataFrame], limit: int | None, step: int | None
) -> Iterator[pd.DataFrame]:
    for frame in frames:
        wanted = frame.iloc[:limit]
        for start in range(0, len(wanted), step or len(wanted) or 1):
            yield wanted.iloc[start:][:step]
        if limit is not None and (limit := limit - len(wanted)) == 0:
            return
