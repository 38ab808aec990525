"""One call's searches: placed in chunks, sent side by side, and scored in order."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from threading import get_ident
from typing import Any, NamedTuple

from casestore.db.translate import CasesMissing, ChangedMeanwhile
from casestore.errors import AccessError, NotFoundError
from casestore.evidence.assess import assess
from casestore.evidence.explanation import Explanation
from casestore.evidence.reliability import Calibration, wide_k
from casestore.evidence.scoring import Scoring
from casestore.explaining.labels import UnknownClass, check_truths, predicted_texts
from casestore.explaining.rereading import reread
from casestore.ingest.queries import Queries
from casestore.ingest.values import from_text, show
from casestore.schema import Batch
from casestore.search import tickets
from casestore.search.filters import filter_json, ids_json
from casestore.search.findings import FeatureGaps, findings_of
from casestore.search.placement import place
from casestore.search.searcher import Searcher, Target
from casestore.similarity.rows import EncodableRows

_ROWS_PER_REQUEST = 250
_VALUES_PER_REQUEST = 2_000_000
_FEWEST_TO_SHARE = 16
_ATTEMPTS = 8


class Origin(NamedTuple):
    """What saving an explanation needs to know of its search."""

    case_set: str
    ticket: int
    query: int
    model_fingerprint: str | None
    #: The query in stored form; None for a stored case, whose values are never copied.
    row: Batch | None
    codings: list[Any]


@dataclass(slots=True)
class Ask:
    """What the queries of one call have in common."""

    k: int
    opposing: int
    where: Any
    exclude: Any
    provenance: bool
    claims: dict[str, str]
    model: Any
    model_fingerprint: str | None
    #: Which of the space's calibrations fits this call.
    signature: str
    scoring: Callable[[Target, Calibration | None], Scoring]
    calibrating: bool = False


@dataclass(slots=True)
class Questions:
    """Rows, or ids of stored cases, with what is known of each."""

    subjects: Queries | list[Any]
    #: None stands for the stored cases' own labels.
    predictions: list[Any] | None
    probabilities: Sequence[float | None]
    truths: list[Any]
    indexes: Sequence[int | None]

    def __len__(self) -> int:
        return len(self.indexes)

    def slice(self, start: int, stop: int) -> Questions:
        given, part = self.subjects, slice(start, stop)
        subjects = given[part] if isinstance(given, list) else given.slice(start, stop)
        predictions = self.predictions and self.predictions[part]
        return Questions(
            subjects, predictions, self.probabilities[part], self.truths[part], self.indexes[part]
        )


@dataclass(slots=True)
class _Request:
    target: Target
    #: Which of the chunk's rows it is for.
    rows: Sequence[int]
    statement: tuple[str, list[Any]]
    calibration: Calibration | None


_Reply = tuple[int, list[tickets.Row]]


class Run:
    def __init__(self, searcher: Searcher, ask: Ask) -> None:
        self._searcher, self._ask = searcher, ask

    def explain(self, questions: Questions, workers: int) -> Iterator[list[Explanation]]:
        """Yields the explanations chunk by chunk, with only a few chunks under way."""
        width = len(self._searcher.case_set.schema.features) + 10
        size = _VALUES_PER_REQUEST // (width * (self._ask.k + self._ask.opposing))
        shared = max(-(-len(questions) // (4 * workers)), _FEWEST_TO_SHARE)
        size = max(min(size, _ROWS_PER_REQUEST, shared if workers > 1 else size), 1)
        starts = range(0, len(questions), size)
        chunks = (questions.slice(start, start + size) for start in starts)
        if workers == 1 or len(starts) == 1:
            yield from map(self.explain_chunk, chunks)
            return
        # Only the waiting is handed to threads: strategies need not be thread-safe.
        threads: set[int] = set()
        with ThreadPoolExecutor(workers, initializer=lambda: threads.add(get_ident())) as pool:
            pending: deque[tuple[Questions, list[_Request], Future[list[_Reply]]]] = deque()
            try:
                for chunk in chunks:
                    requests = self._requests(chunk)
                    pending.append((chunk, requests, pool.submit(self._send, requests)))
                    if len(pending) > workers + 1:
                        yield self._collect(*pending.popleft())
                while pending:
                    yield self._collect(*pending.popleft())
            finally:
                pool.shutdown(wait=False, cancel_futures=True)
                self._searcher.link.interrupt(threads)

    def _collect(
        self, chunk: Questions, requests: list[_Request], sent: Future[list[_Reply]]
    ) -> list[Explanation]:
        try:
            return self._explanations(chunk, requests, sent.result())
        except (ChangedMeanwhile, CasesMissing):
            return self.explain_chunk(chunk)

    def explain_chunk(self, chunk: Questions) -> list[Explanation]:
        attempts = _ATTEMPTS
        while True:
            requests = self._requests(chunk)
            try:
                return self._explanations(chunk, requests, self._send(requests))
            except (ChangedMeanwhile, CasesMissing) as error:
                attempts -= 1
                can_mend = isinstance(error, ChangedMeanwhile) or self._searcher.link.is_owner
                if not (attempts and can_mend):
                    raise
                self._searcher.refresh()

    def _send(self, requests: list[_Request]) -> list[_Reply]:
        return [tickets.disclose(self._searcher.link, *request.statement) for request in requests]

    def _requests(self, chunk: Questions) -> list[_Request]:
        try:
            return self._prepare(chunk)
        except UnknownClass:
            self._searcher.refresh()  # a load may have brought the class since
            return self._prepare(chunk)

    def _prepare(self, chunk: Questions) -> list[_Request]:
        searcher = self._searcher
        target = searcher.target()
        schema = target.case_set.schema
        if not isinstance(chunk.subjects, list) and chunk.subjects.schema is not schema:
            chunk.subjects = reread(chunk.subjects, schema)
        chunk.truths = check_truths(chunk.truths, schema, target.space)
        texts: list[str | None] = [None] * len(chunk)
        if chunk.predictions is not None:
            texts = predicted_texts(chunk.predictions, schema, target.space, self._ask.model)
        if not (searcher.variants and chunk.predictions):
            return [self._request(target, chunk, range(len(chunk)), texts)]
        groups: dict[Any, list[int]] = {}
        for row, prediction in enumerate(chunk.predictions):
            groups.setdefault(prediction, []).append(row)
        return [
            self._request(searcher.target(prediction), chunk, rows, [texts[row] for row in rows])
            for prediction, rows in groups.items()
        ]

    def _request(
        self, target: Target, chunk: Questions, rows: Sequence[int], texts: list[str | None]
    ) -> _Request:
        ask, space, case_set = self._ask, target.space, target.case_set
        queries: Any
        if isinstance(chunk.subjects, list):
            queries = ids_json(case_set, [chunk.subjects[row] for row in rows])
        else:
            given = EncodableRows(chunk.subjects, space.encoder)
            strategy, parameters = target.recipe.strategy, space.strategy_parameters
            queries = place(strategy, given, parameters, space.metric, space.width)
            queries = queries if len(rows) == len(chunk) else queries.take(rows)

        options: dict[str, Any] = dict(ask.claims)
        if target.algorithm in ("brute", "hnsw"):
            options["algorithm"] = target.algorithm
        if ask.opposing:
            options["opposing"] = ask.opposing
        if where := filter_json(case_set.schema, ask.where):
            options["where"] = where
        if ask.exclude is not None:
            options["exclude"] = ids_json(case_set, ask.exclude)
        # A filter changes which neighbours are found, so what was calibrated no longer holds.
        calibration = None if where else space.calibration(ask.signature)
        if calibration or ask.calibrating:
            options["wide_k"] = wide_k(ask.k)
        link = self._searcher.link
        statement = tickets.neighbor_request(link, case_set, space, queries, texts, ask.k, options)
        return _Request(target, rows, statement, calibration)

    def _explanations(
        self, chunk: Questions, requests: list[_Request], replies: list[_Reply]
    ) -> list[Explanation]:
        ask, subjects = self._ask, chunk.subjects
        done: list[Any] = [None] * len(chunk)
        for request, (ticket, rows) in zip(requests, replies, strict=True):
            case_set, space = request.target.case_set, request.target.space
            schema, encoder = case_set.schema, space.encoder
            answers, cases = tickets.parse(
                rows, case_set, space.label_of, provenance=ask.provenance
            )
            if len(cases) < len(rows) - len(answers) + sum(a.subject is not None for a in answers):
                raise ChangedMeanwhile("A case was erased during the search. Try again.")
            scoring = ask.scoring(request.target, request.calibration)
            power = 1 if space.metric == "manhattan" else 2
            batch = cases if isinstance(subjects, list) else subjects.batch
            unseen = {} if isinstance(subjects, list) else encoder.unseen(batch)

            for number, (row, answer) in enumerate(zip(request.rows, answers, strict=True)):
                found = findings_of(answer, schema, ask.k, space.far_distance(answer.cases))
                index, truth, own_row = chunk.indexes[row], chunk.truths[row], None
                if not isinstance(subjects, list):
                    sample, at = subjects.samples[row], row
                    own_row = Batch(batch.numbers[row : row + 1], batch.texts[row : row + 1])
                elif answer.subject is None:
                    raise self._unknown_case(subjects[row])
                else:
                    sample, at = answer.subject.features, answer.start - 1
                    index, truth = answer.subject.index, answer.subject.label
                if row in unseen:
                    found.unseen = {schema.feature_names[n]: sample[n] for n in unseen[row]}
                if encoder.codings:
                    stop = answer.start + len(answer.cases)
                    found.feature_gaps = FeatureGaps(
                        encoder, power, batch, at, cases, answer.start, stop
                    )
                predicted = (
                    from_text(schema.label, answer.predicted)
                    if chunk.predictions is None
                    else chunk.predictions[row]
                )
                done[row] = explanation = assess(
                    found, scoring, sample, index, predicted, truth, chunk.probabilities[row]
                )
                explanation.origin = Origin(
                    case_set.name, ticket, number, ask.model_fingerprint, own_row, encoder.codings
                )
        return done

    def _unknown_case(self, case_id: Any) -> Exception:
        return unknown_case(self._searcher.link.is_owner, self._searcher.case_set.name, case_id)


def unknown_case(is_owner: bool, case_set: str, case_id: Any) -> Exception:
    if is_owner:
        return NotFoundError(f"{case_set!r} has no case with the id {show(case_id)}.")
    return AccessError(f"The case {show(case_id)} does not exist or is not permitted to this role.")
