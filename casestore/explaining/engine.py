"""An explainer's settings, and the steps from a call's arguments to a `Run`."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from casestore.db.link import Link
from casestore.errors import InputError
from casestore.evidence.correspondence import check_class_weights
from casestore.evidence.explanation import Explanation
from casestore.evidence.reliability import Calibration
from casestore.evidence.scoring import Scoring
from casestore.explaining.browsing import open_cases
from casestore.explaining.labels import class_text, sorted_labels
from casestore.explaining.models import ModelFingerprints
from casestore.explaining.run import Ask, Questions, Run
from casestore.explaining.settings import Settings, whole_number
from casestore.ingest.queries import Queries, read_aligned
from casestore.limits import MAX_K
from casestore.present.progress import progress
from casestore.schema import Schema
from casestore.search import spaces
from casestore.search.recipe import resolve_strategy
from casestore.search.searcher import Searcher, Target
from casestore.similarity.prediction import predict
from casestore.similarity.rows import EncodableRows

_IDS_PER_STEP = 2000
#: The keyword-only arguments of `explain_instance`.
CALL_OPTIONS = ["where", "exclude", "opposing", "end_user", "purpose"]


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


class Engine:
    def __init__(self, link: Link, name: str, settings: Settings) -> None:
        self.settings = settings
        #: What outputs call the case set, and those features that do not go by their own names.
        self.title = name
        self.aliases: dict[str, str] = {}
        case_set = link.describe(name)
        strategy = resolve_strategy(settings.similarity, settings.model, case_set.schema)
        self.searcher = Searcher(
            link, case_set, strategy, settings.metric, settings.scale_data, settings.algorithm,
            settings.recall,
        )  # fmt: skip
        self._fingerprints = ModelFingerprints()
        self.weigh_classes(settings.class_weights)
        self.ask(Call())

    def weigh_classes(self, given: Mapping[Any, float] | None) -> None:
        weights, target = check_class_weights(given), self.searcher.target()
        schema = target.case_set.schema
        if weights and schema.task == "regression":
            raise InputError(f"{schema.label.name!r} is a numeric target. Leave out class_weights.")
        for label in weights:
            class_text(label, schema, target.space, self.model_for(Call()), "weighted class")
        self.settings.class_weights = weights

    def feature_names(self, schema: Schema) -> list[str]:
        names = schema.feature_names
        return [self.aliases.get(name, name) for name in names] if self.aliases else list(names)

    def model_for(self, call: Call) -> Any:
        given = (call.model, self.searcher.strategy.model, self.settings.model)
        return next((model for model in given if model is not None), None)

    def ask(self, call: Call) -> Ask:
        self.searcher.follow_model()
        defaults, target = self.settings, self.searcher.target()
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
        # A copy, so that explanations keep their scores if the explainer's weights are edited.
        weights = check_class_weights(defaults.class_weights or None)
        signature = ""
        if target.space.calibrations or call.calibrating:
            text_of = target.space.text_of
            uneven = sorted((text_of.get(c, ""), w) for c, w in weights.items() if w != 1)
            terms = fingerprint, k, bool(call.distance_weighted), uneven
            signature = hashlib.sha256(repr(terms).encode()).hexdigest()
        scoring = partial(self._scoring, bool(call.distance_weighted), weights)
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
            for chunk in Run(self.searcher, ask).explain(questions, self.settings.workers):
                yield from chunk
                advance(len(chunk))

    def stream_cases(self, ask: Ask, ids: list[Any], predictions: Any) -> Iterator[Explanation]:
        link, name = self.searcher.link, self.searcher.case_set.name
        given = None if predictions is None else read_aligned(predictions, len(ids), "predictions")
        for start in range(0, len(ids), _IDS_PER_STEP):
            part = ids[start : start + _IDS_PER_STEP]
            blanks: list[Any] = [None] * len(part)
            predicted, probabilities = given and given[start : start + len(part)], blanks
            if given is None and ask.model is not None:
                _, rows = open_cases(link, link.describe(name), ask.claims, ids=part)
                predicted, probabilities = self.predictions(ask, rows)
            yield from self.stream(ask, Questions(part, predicted, probabilities, blanks, blanks))

    def training_info(self) -> dict[str, Any]:
        self.searcher.refresh()
        settings, target = self.settings, self.searcher.target()
        space, schema = target.space, target.case_set.schema
        counts = {label: space.class_sizes[text] for label, text in space.text_of.items()}
        classes = sorted_labels(counts)
        return {
            "n_samples": space.size,
            "n_features": len(schema.features),
            "n_classes": len(classes),
            "classes": classes,
            "class_counts": {label: counts[label] for label in classes},
            "feature_names": self.feature_names(schema),
            "class_names": settings.class_names,
            "algorithm": settings.algorithm,
            "metric": settings.metric,
            "scaled": target.recipe.scaled,
            "has_metadata": bool(schema.metadata),
            "default_k": settings.k,
        }

    def keep_calibration(self, ask: Ask, calibration: Calibration) -> None:
        """The owner's is stored for all. A reader's could mislead others, so it stays here."""
        searcher, stored = self.searcher, calibration.to_json()
        targets = [searcher.target(variant) for variant in searcher.variants or [None]]
        if not searcher.link.is_owner:
            for target in targets:
                searcher.remember_calibration(target, ask.signature, stored)
            return
        with searcher.link.changing(searcher.case_set.name, "calibrate") as change:
            for target in targets:
                spaces.store_calibration(*change, target.space, ask.signature, stored)
        searcher.refresh()

    def _scoring(
        self,
        distance_weighted: bool,
        class_weights: dict[Any, float],
        target: Target,
        calibration: Calibration | None,
    ) -> Scoring:
        schema, recipe, space = target.case_set.schema, target.recipe, target.space
        return Scoring(
            self.feature_names(schema),
            self.settings.class_names,
            class_weights,
            self.settings.bands,
            schema.task,
            distance_weighted,
            strategy=recipe.strategy.name,
            feature_distance=recipe.measures_features,
            approximate=target.algorithm == "hnsw",
            calibration=calibration,
            case_set=self.title,
            metric=space.metric,
            scaled=recipe.scaled,
            target_spread=space.target_spread,
            max_distance=1.0 if space.metric == "proximity" else None,
        )
