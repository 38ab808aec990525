"""The explainer: rows and predictions in, explanations out."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

from casestore.db.link import Link
from casestore.errors import InputError, InputTypeError
from casestore.evidence.explanation import Explanation
from casestore.explaining.engine import CALL_OPTIONS, Call, Engine
from casestore.explaining.labels import names_by_label, scalar
from casestore.explaining.run import Questions, Run
from casestore.explaining.settings import Settings, whole_number
from casestore.explaining.temporary import temporary_engine
from casestore.ingest.arrays import read_aligned
from casestore.ingest.options import LoadOptions, refuse_unknown
from casestore.ingest.queries import read_queries
from casestore.schema import Schema, Task
from casestore.similarity import Similarity

if TYPE_CHECKING:
    from casestore.evidence.calibration_report import CalibrationReport


class CaseExplainer:
    """Explains predictions by the most similar training cases.

    Built directly, it keeps the cases in a private temporary store that is gone at exit. For
    cases that last, use `CaseStore.load` and `CaseSet.explainer`. Threads may share an explainer.

    Args:
        X_train: The cases: an array, frame, sparse matrix or list of rows.
        y_train: Their labels, or numeric targets.
        k: How many neighbours an explanation has.
        feature_names: Names for the columns. With a frame, they are shown in place of its own
            names, by which queries and models still know the columns.
        class_names: A name for each label, as a dict or as a list indexed from 0.
        metric: ``euclidean``, ``manhattan`` or ``cosine``, or one of their aliases.
        algorithm: ``auto``, ``kd_tree`` and ``ball_tree`` all use the exact cell index, and
            ``brute`` scans. ``hnsw`` is approximate.
        scale_data: Whether numeric features are standardised.
        class_weights: How much each label counts in the score; 1 for those left out.
        metadata: Provenance: for each name, one value per case.
        n_jobs: How many connections a batch may use; -1 is one per core.
        similarity: A strategy, or ``"features"`` or ``"activations"``.
        model: What predicts where a call gives no prediction: anything with ``predict``, or a
            function of the rows.
        ids: An id for each case; by default its position.
        task: ``classification`` or ``regression``; by default judged from the model and labels.
        options: Any further option of `CaseSet.explainer`.
    """

    def __init__(
        self,
        X_train: Any,
        y_train: Any,
        k: int = 5,
        feature_names: Sequence[str] | None = None,
        class_names: Mapping[Any, str] | Sequence[str] | None = None,
        metric: str = "euclidean",
        algorithm: str = "auto",
        scale_data: bool = True,
        class_weights: Mapping[Any, float] | None = None,
        metadata: Any = None,
        n_jobs: int | None = -1,
        similarity: Similarity | str | None = None,
        *,
        model: Any = None,
        ids: Any = None,
        task: Task | None = None,
        **options: Any,
    ) -> None:
        settings = Settings.of(
            options | {
                "k": k, "class_names": class_names, "metric": metric, "algorithm": algorithm,
                "scale_data": scale_data, "class_weights": class_weights, "n_jobs": n_jobs,
                "similarity": similarity, "model": model,
            }
        )  # fmt: skip
        given = LoadOptions(
            y_train, ids, metadata, feature_names=feature_names, task=task or settings.task
        )
        self._engine = temporary_engine(X_train, given, settings)

    @classmethod
    def _on(cls, link: Link, name: str, **options: Any) -> CaseExplainer:
        explainer = cls.__new__(cls)
        explainer._engine = Engine(link, name, Settings.of(options))
        return explainer

    @property
    def _schema(self) -> Schema:
        return self._engine.searcher.case_set.schema

    @property
    def k(self) -> int:
        """How many neighbours an explanation has unless the call says otherwise."""
        return self._engine.settings.k

    @k.setter
    def k(self, value: int) -> None:
        self._engine.settings.k = whole_number("k", value, 1)

    @property
    def class_names(self) -> dict[Any, str]:
        """The name of each label."""
        return self._engine.settings.class_names

    @class_names.setter
    def class_names(self, names: Mapping[Any, str] | Sequence[str] | None) -> None:
        self._engine.settings.class_names = names_by_label(names)

    @property
    def class_weights(self) -> dict[Any, float]:
        """How much each label counts in the score; 1 for those left out."""
        return self._engine.settings.class_weights

    @class_weights.setter
    def class_weights(self, weights: Mapping[Any, float] | None) -> None:
        self._engine.weigh_classes(weights)

    @property
    def algorithm(self) -> str:
        """The algorithm that was asked for."""
        return self._engine.settings.algorithm

    @property
    def metric(self) -> str:
        """The metric that was asked for."""
        return self._engine.settings.metric

    @property
    def feature_names(self) -> list[str]:
        """The features that this role may see, in the order of `Neighbor.features`."""
        return self._engine.feature_names(self._schema)

    @property
    def n_features(self) -> int:
        """The number of `feature_names`."""
        return len(self.feature_names)

    @property
    def n_samples(self) -> int:
        """The number of cases that searches draw on."""
        return self.get_training_info()["n_samples"]

    @property
    def space(self) -> str:
        """The name of the space, as SQL calls and the audit know it."""
        self._engine.searcher.follow_model()
        return self._engine.searcher.target().space.name

    def explain_instance(
        self,
        test_sample: Any,
        test_index: int | None = None,
        true_class: Any = None,
        predicted_class: Any = None,
        model: Any = None,
        k: int | None = None,
        return_provenance: bool = True,
        distance_weighted: bool = True,
        *,
        where: Mapping[str, Any] | None = None,
        exclude: Any = None,
        opposing: int | None = None,
        end_user: str | None = None,
        purpose: str | None = None,
    ) -> Explanation:
        """Explain the prediction for one row.

        Args:
            test_sample: An array, list, dict, Series or one-row frame. Columns match by name, or
                by position where either side has no names.
            test_index: A number to carry into the explanation.
            true_class: The right answer, if known.
            predicted_class: The prediction. Without it, the first of the call's, the strategy's
                and the explainer's model predicts.
            model: The model for this call.
            k: How many neighbours; there are fewer only if fewer cases are eligible.
            return_provenance: Whether neighbours carry their metadata.
            distance_weighted: Whether nearer neighbours count for more in the score.
            where: Conditions that cases must meet, by metadata, label or feature name: a value,
                a list, or a dict of ``=``, ``!=``, ``<``, ``<=``, ``>``, ``>=``, ``in`` and
                ``not in``.
            exclude: Ids of cases to leave out.
            opposing: How many of the nearest cases with another label to add.
            end_user: On whose behalf a service asks. The audit records it as a claim.
            purpose: Why; recorded likewise.
        """
        ask = self._engine.ask(
            Call(model, k, return_provenance, distance_weighted, where, exclude, opposing,
                 end_user, purpose)
        )  # fmt: skip
        queries = read_queries(test_sample, self._schema, single=True)
        if predicted_class is None:
            predictions, probabilities = self._engine.predictions(ask, queries)
        else:
            predictions, probabilities = [scalar(predicted_class, "predicted_class")], [None]
        truths = [scalar(true_class, "true_class")]
        questions = Questions(queries, predictions, probabilities, truths, [test_index])
        return Run(self._engine.searcher, ask).explain_chunk(questions)[0]

    def explain_batch(
        self,
        X_test: Any,
        y_test: Any = None,
        predictions: Any = None,
        model: Any = None,
        k: int | None = None,
        return_provenance: bool = True,
        distance_weighted: bool = True,
        **options: Any,
    ) -> list[Explanation]:
        """Explain many rows, with one call of the model. Each result equals `explain_instance`'s.

        `y_test` and `predictions` match the rows by position. `options` are the keyword-only
        arguments of `explain_instance`.
        """
        arguments = X_test, y_test, predictions, model, k, return_provenance, distance_weighted
        return list(self.iter_batch(*arguments, **options))

    def iter_batch(
        self,
        X_test: Any,
        y_test: Any = None,
        predictions: Any = None,
        model: Any = None,
        k: int | None = None,
        return_provenance: bool = True,
        distance_weighted: bool = True,
        **options: Any,
    ) -> Iterator[Explanation]:
        """Like `explain_batch`, but only a few hundred explanations are in memory at a time."""
        refuse_unknown(options, CALL_OPTIONS)
        engine = self._engine
        ask = engine.ask(Call(model, k, return_provenance, distance_weighted, **options))
        queries = read_queries(X_test, self._schema, single=False)
        return engine.stream(ask, engine.questions(ask, queries, y_test, predictions))

    def explain_case(
        self, case_id: Any, predicted_class: Any = None, **options: Any
    ) -> Explanation:
        """Explain a stored case, which is left out of its own neighbours; its duplicates are not.

        Without a prediction or a model, the case's own label is what gets explained. `options`
        are the arguments of `explain_instance` from `model` on.
        """
        predictions = (
            None if predicted_class is None else [scalar(predicted_class, "predicted_class")]
        )
        [explanation] = self.iter_cases([case_id], predictions, **options)
        return explanation

    def iter_cases(
        self,
        ids: Sequence[Any],
        predictions: Any = None,
        model: Any = None,
        k: int | None = None,
        return_provenance: bool = True,
        distance_weighted: bool = True,
        **options: Any,
    ) -> Iterator[Explanation]:
        """`explain_case` for many ids, in their order."""
        refuse_unknown(options, CALL_OPTIONS)
        ask = self._engine.ask(Call(model, k, return_provenance, distance_weighted, **options))
        return self._engine.stream_cases(
            ask, [ids] if isinstance(ids, str) else [*ids], predictions
        )

    def calibrate(
        self,
        X: Any,
        y: Any,
        predictions: Any = None,
        model: Any = None,
        k: int | None = None,
        distance_weighted: bool = True,
    ) -> CalibrationReport:
        """Learn from held-out rows how likely a prediction is to be right, given its evidence.

        Later unfiltered explanations with the same model, k and weights carry `reliability`. The
        owner's calibration is stored with the space; a reader's lasts as long as this explainer.
        The rows must be neither stored cases nor the model's training data.
        """
        from casestore.evidence.calibration import fit_calibration

        if y is None:
            raise InputError("Calibration needs the true labels of the rows. Pass them as y.")
        engine = self._engine
        ask = engine.ask(Call(model, k, False, distance_weighted, opposing=0, calibrating=True))
        queries = read_queries(X, self._schema, single=False)
        y = read_aligned(y, len(queries), "y", queries.index)
        report = fit_calibration(engine.stream(ask, engine.questions(ask, queries, y, predictions)))
        engine.keep_calibration(ask, report.calibration)
        return report

    def refit(self) -> None:
        """Fit this explainer's space to today's cases. Distances change, and calibrations go."""
        self._engine.searcher.refit()

    def get_training_info(self) -> dict[str, Any]:
        """Describe the cases and this explainer's settings."""
        return self._engine.training_info()

    def __reduce__(self) -> NoReturn:
        raise InputTypeError(
            "An explainer cannot be pickled or copied, because its cases are in a database. Load "
            "them into a CaseStore, and call store[name].explainer() in each process."
        )

    def __repr__(self) -> str:
        searcher = self._engine.searcher
        return (
            f"<CaseExplainer on {searcher.case_set.name!r}: {searcher.strategy.name}, k={self.k}>"
        )
