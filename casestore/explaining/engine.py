"""An explainer's settings, and the steps from a call's arguments to a `Run`."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Any

from psycopg.types.json import Json

from casestore.errors import InputError, InputTypeError
from casestore.evidence.correspondence import Bands
from casestore.evidence.explanation import Explanation
from casestore.evidence.reliability import Calibration
from casestore.evidence.scoring import Scoring
from casestore.explaining.labels import class_text
from casestore.explaining.models import ModelFingerprints
from casestore.explaining.run import Ask, Questions, Run
from casestore.ingest.queries import Queries, read_aligned
from casestore.limits import MAX_K
from casestore.present.progress import progress
from casestore.search import spaces
from casestore.search.searcher import Searcher, Target
from casestore.similarity.prediction import predict
from casestore.similarity.rows import EncodableRows


@dataclass(slots=True)
class Call:
    """The arguments that every way of explaining takes; None means the explainer's default."""

    model: Any = None
    k: int | None = None
    provenance: bool = True
    distance_weighted: bool = True
    where: Mapping[str, Any] | None = None
    exclude: Any = None
    opposing: int | None = None
    end_user: str | None = None
    purpose: str | None = None
    calibrating: bool = False


@dataclass
class Engine:
    searcher: Searcher
    #: What a call gets where it gives nothing.
    defaults: Call
    class_names: dict[Any, str]
    class_weights: dict[Any, float]
    bands: Bands
    workers: int

    def __post_init__(self) -> None:
        self._fingerprints = ModelFingerprints()
        target = self.searcher.target()
        schema, model = target.case_set.schema, self.model_for(self.defaults)
        if self.class_weights and schema.task == "regression":
            raise InputError(f"{schema.label.name!r} is a numeric target. Leave out class_weights.")
        for label in self.class_weights:
            class_text(label, schema, target.space, model, "weighted class")
        self.ask(self.defaults)

    def model_for(self, call: Call) -> Any:
        given = (call.model, self.searcher.strategy.model, self.defaults.model)
        return next((model for model in given if model is not None), None)

    def ask(self, call: Call) -> Ask:
        self.searcher.follow_model()
        defaults, target = self.defaults, self.searcher.target()
        k = whole_number("k", defaults.k if call.k is None else call.k, 1)
        opposing = defaults.opposing if call.opposing is None else call.opposing
        opposing = whole_number("opposing", opposing, 0)
        if max(k, opposing) > MAX_K:
            if target.space.size > MAX_K:
                raise InputError(f"k and opposing can be at most {MAX_K:,}. Ask for fewer cases.")
            k, opposing = min(k, MAX_K), min(opposing, MAX_K)
        if opposing and target.case_set.schema.task == "regression":
            raise InputError("A numeric target has no opposing class. Leave out opposing.")
        claims = {}
        for name in ("end_user", "purpose"):
            if (claim := getattr(call, name) or getattr(defaults, name)) is not None:
                claims[name] = str(claim)
        model = self.model_for(call)
        fingerprint = self._fingerprints.of(model)
        signature = ""
        if target.space.calibrations or call.calibrating:
            weights = sorted(map(repr, self.class_weights.items()))
            terms = fingerprint, k, bool(call.distance_weighted), weights
            signature = hashlib.sha256(repr(terms).encode()).hexdigest()
        scoring = partial(self._scoring, bool(call.distance_weighted))
        return Ask(
            k, opposing, call.where, call.exclude, call.provenance, claims, model, fingerprint,
            signature, scoring, call.calibrating,
        )  # fmt: skip

    def predictions(self, ask: Ask, queries: Queries) -> tuple[list[Any], list[Any]]:
        """The model's predictions, and their probabilities if a calibration can use them."""
        if ask.model is None:
            raise InputError(
                "There is no prediction to explain. Pass the predicted class, or model= to the "
                "call or the explainer."
            )
        if not len(queries):
            return [], []
        space = self.searcher.target().space
        rows = self.searcher.strategy.predictor_input(
            EncodableRows(queries, space.encoder), ask.model
        )
        wanted = ask.calibrating or ask.signature in space.calibrations
        predictions, probabilities = predict(ask.model, rows, probabilities=wanted)
        return predictions, probabilities or [None] * len(predictions)

    def questions(self, ask: Ask, queries: Queries, truths: Any, predictions: Any) -> Questions:
        count, blanks = len(queries), [None] * len(queries)
        if truths is not None:
            truths = read_aligned(truths, count, "y_test", queries.index)
        if predictions is None:
            predictions, probabilities = self.predictions(ask, queries)
        else:
            predictions = read_aligned(predictions, count, "predictions", queries.index)
            probabilities = blanks
        return Questions(queries, predictions, probabilities, truths or blanks, range(count))

    def stream(self, ask: Ask, questions: Questions) -> Iterator[Explanation]:
        with progress("Explaining", len(questions)) as advance:
            for chunk in Run(self.searcher, ask).explain(questions, self.workers):
                yield from chunk
                advance(len(chunk))

    def keep_calibration(self, ask: Ask, calibration: Calibration) -> None:
        """The owner's is stored for all. A reader's could mislead others, so it stays here."""
        searcher, stored = self.searcher, calibration.to_json()
        targets = [searcher.target(variant) for variant in searcher.variants or [None]]
        if searcher.link.is_owner:
            with searcher.link.changing(searcher.case_set.name, "calibrate") as change:
                for target in targets:
                    change[0].execute(
                        """INSERT INTO casestore_data.calibrations VALUES (%s, %s, %s)
                        ON CONFLICT (space, signature) DO UPDATE
                        SET calibration = excluded.calibration""",
                        [target.space.id, ask.signature, Json(stored)],
                    )
                    spaces.record(*change, "calibrate", target.space.name)
        for target in targets:
            searcher.remember_calibration(target, ask.signature, stored)

    def _scoring(
        self, distance_weighted: bool, target: Target, calibration: Calibration | None
    ) -> Scoring:
        schema, recipe, space = target.case_set.schema, target.recipe, target.space
        return Scoring(
            schema.feature_names,
            self.class_names,
            self.class_weights,
            self.bands,
            schema.task,
            distance_weighted,
            strategy=recipe.strategy.name,
            feature_distance=recipe.measures_features,
            approximate=target.algorithm == "hnsw",
            calibration=calibration,
            case_set=target.case_set.name,
            metric=space.metric,
            scaled=recipe.scaled,
            target_spread=space.target_spread,
            max_distance=1.0 if space.metric == "proximity" else None,
        )


def whole_number(name: str, value: Any, least: int) -> int:
    if type(value) is not int and (isinstance(value, bool) or not isinstance(value, Integral)):
        raise InputTypeError(f"{name} must be a whole number, not {value!r}.")
    if int(value) < least:
        raise InputError(f"{name} must be at least {least}, not {value}.")
    return int(value)


def worker_count(n_jobs: int | None) -> int:
    """As in scikit-learn: -1 is every core, -2 all but one. A shared server's cores are unknown,
    so the client's stand in for them, up to eight connections."""
    if n_jobs is None:
        return 1
    if whole_number("n_jobs", n_jobs, -1024) == 0:
        raise InputError("n_jobs cannot be 0. Use 1 for one connection, or -1 for one per core.")
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(n_jobs, 64) if n_jobs > 0 else max(min((cores or 1) + 1 + n_jobs, 8), 1)
