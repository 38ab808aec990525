"""One named set of training cases in a store."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from casestore.db.link import Link
from casestore.errors import AccessError
from casestore.evidence.explanation import Explanation
from casestore.evidence.neighbor import Neighbor
from casestore.explainer import CaseExplainer
from casestore.explaining import saved
from casestore.explaining.browsing import open_cases
from casestore.explaining.labels import scalar
from casestore.explaining.settings import whole_number
from casestore.ingest.queries import read_queries
from casestore.present.load_report import LoadReport
from casestore.privacy.purge import purge
from casestore.schema import Schema
from casestore.search import spaces
from casestore.search.filters import ids_json, json_value

if TYPE_CHECKING:
    import pandas as pd

    from casestore.checking import CheckReport


class CaseSet:
    """A case set, as the store's login may see it. Get one from `CaseStore.load` or `store[name]`.

    Attributes:
        name: Its name in the store.
        report: What the load that returned it did; None if it was opened by name.
    """

    def __init__(self, link: Link, name: str, report: LoadReport | None = None) -> None:
        self._link, self.name, self.report = link, name, report

    def explainer(self, **options: Any) -> CaseExplainer:
        """An explainer on these cases. A space that exists is reused; the owner builds a new one.

        Args:
            options: `k`, `class_names`, `metric`, `algorithm`, `scale_data`, `class_weights`,
                `n_jobs`, `similarity` and `model` as for `CaseExplainer`; defaults for `opposing`,
                `end_user` and `purpose`; `bands`, the scores from which correspondence is high and
                medium, such as ``(0.9, 0.75)``; and `recall`, which ``algorithm="hnsw"`` tunes to.
        """
        return CaseExplainer._on(self._link, self.name, **options)

    def __len__(self) -> int:
        size = self._listed("cases")
        if size is None:
            raise AccessError(f"This role may not know how many cases {self.name!r} has.")
        return int(size)

    def __bool__(self) -> bool:
        return True

    @property
    def version(self) -> int | None:
        """A number that rises with each change to the cases; None except for the owner."""
        return self._listed("version")

    @property
    def max_k(self) -> int | None:
        """The most cases per query that this role's policy allows; None without a policy."""
        return self._listed("max_k")

    @property
    def schema(self) -> Schema:
        """The columns that this role may see."""
        is_loader = self._listed("access") == "loader"
        return self._link.describe(self.name, for_loading=is_loader).schema

    def _listed(self, column: str) -> Any:
        sql = f"SELECT {column} FROM casestore.case_sets WHERE name = %s"
        while not (rows := self._link.query(sql, [self.name])):
            self._link.describe(self.name)  # raises the refusal that fits this role
        return rows[0][0]

    def spaces(self) -> pd.DataFrame:
        """The spaces that this role may search."""
        return self._link.records("SELECT * FROM casestore.spaces WHERE case_set = %s", [self.name])

    def loads(self) -> pd.DataFrame:
        """The provenance of each load: source, content hash, time and login. For the owner."""
        self._link.require_owner("see the loads")
        sql = "SELECT * FROM casestore.loads WHERE case_set = %s ORDER BY load"
        return self._link.records(sql, [self.name])

    def cases(
        self,
        where: Mapping[str, Any] | None = None,
        *,
        limit: int | None = None,
        skip: int = 0,
        end_user: str | None = None,
        purpose: str | None = None,
    ) -> list[Neighbor]:
        """Open up to `limit` (100) cases in load order, audited. They have no distance."""
        limit = None if limit is None else whole_number("limit", limit, 1)
        claims, skip = _claims(end_user, purpose), whole_number("skip", skip, 0)
        described = self._link.describe(self.name)
        return open_cases(self._link, described, claims, where=where, limit=limit, skip=skip)[0]

    def count_neighbors(
        self,
        row: Any,
        predicted_class: Any,
        k: int = 25,
        *,
        end_user: str | None = None,
        purpose: str | None = None,
    ) -> int:
        """Under an aggregate-only policy: how many of the k nearest have this label, plus noise.

        The count is unbiased, so it can fall below 0 or above k. Each call spends of the budget.
        """
        schema = self._link.describe(self.name).schema
        [sample] = read_queries(row, schema, single=True).samples
        features = {c.name: json_value(c, v) for c, v in zip(schema.features, sample, strict=True)}
        label = json_value(schema.label, scalar(predicted_class, "predicted_class"))
        ticket = self._link.value(
            "SELECT casestore.request_count(%s, %s, %s, %s, %s)",
            [
                self.name, json.dumps(features), json.dumps(label), whole_number("k", k, 1),
                json.dumps(_claims(end_user, purpose)),
            ],
        )  # fmt: skip
        return int(
            self._link.value("SELECT facts FROM casestore.read_ticket(%s)", [ticket])["count"]
        )

    def check(
        self,
        against: Any = None,
        *,
        k: int | None = None,
        end_user: str | None = None,
        purpose: str | None = None,
        **file_options: Any,
    ) -> CheckReport:
        """Look for suspect labels, conflicting duplicates and isolated cases. Audited.

        Args:
            against: Test rows, or their file, to search for among the cases.
            k: How many neighbours judge each case: 10, or fewer if the policy says so.
            end_user: On whose behalf; recorded in the audit as a claim.
            purpose: Why; recorded likewise.
            file_options: How to read that file, as in `CaseStore.load`.
        """
        from casestore.checking import check

        claims = _claims(end_user, purpose or "check")
        allowance = self._listed("cases_per_day")
        return check(self._link, self, against, k, allowance, claims, file_options)

    def delete(self, ids: Any) -> int:
        """Take cases out of every search, and return how many there were.

        Saved explanations still show them, and a later load may add their ids again.
        """
        link = self._link
        wanted = json.dumps(ids_json(link.describe(self.name, for_loading=True), ids))
        deleted = link.value("SELECT casestore.delete_cases(%s, %s)", [self.name, wanted])
        if deleted and link.is_owner:
            with link.changing(self.name, "index cases") as change:
                for indexer in spaces.indexers(link, *change):
                    indexer.maintain()
        return int(deleted)

    def erase(self, ids: Any, *, purge: bool = False) -> int:
        """Remove every trace of these cases, and return how many there were. For the owner.

        They leave all spaces, tickets and saved explanations at once, and later loads skip them.
        Their bytes stay in the database's files until a `purge`.
        """
        self._link.require_owner("erase cases")
        wanted = json.dumps(ids_json(self._link.describe(self.name), ids))
        erased = self._link.value("SELECT casestore.erase(%s, %s)", [self.name, wanted])
        if purge:
            self.purge()
        return int(erased)

    def purge(self) -> None:
        """Rebuild this set's indexes and rewrite the store's files, so erased values leave them.

        Every search in the store waits while the files are rewritten.
        """
        purge(self._link, self.name)

    def reindex(self) -> None:
        """Rebuild the indexes, to take in what loaders appended. Results stay the same."""
        with self._link.reading_all(self.name, "reindex") as change:
            for indexer in spaces.indexers(self._link, *change):
                indexer.rebuild()

    def refit(self) -> None:
        """Fit the feature and embedding spaces to today's cases. Distances change.

        A space that needs a model is refitted by `CaseExplainer.refit`.
        """
        with self._link.reading_all(self.name, "refit a space") as change:
            for recipe in spaces.modelless_spaces(*change, refittable=True).values():
                spaces.refit_space(self._link, *change, recipe)
            spaces.record(*change, "refit", None)

    def drop_space(self, space: str) -> None:
        """Remove a space, by its name in `spaces`."""
        spaces.drop_space(self._link, self.name, str(space))

    def save(self, explanation: Explanation, reference: str) -> None:
        """Keep an explanation under a reference of your own, such as a decision's id."""
        saved.save(self._link, self._link.describe(self.name), explanation, reference)

    def saved(
        self, reference: str, *, end_user: str | None = None, purpose: str | None = None
    ) -> Explanation:
        """Read a saved explanation back as it was, except that erased cases are blank. Audited."""
        described = self._link.describe(self.name)
        return saved.read(self._link, described, reference, _claims(end_user, purpose))

    def list_saved(self, *, citing: Any = None) -> pd.DataFrame:
        """The saved explanations, or only those that cite the case with this id."""
        described = self._link.describe(self.name)
        case = None if citing is None else json.dumps(ids_json(described, [citing])[0])
        return self._link.records("SELECT * FROM casestore.list_saved(%s, %s)", [self.name, case])

    def delete_saved(self, reference: str) -> None:
        """Remove a saved explanation, with the query that it holds. For the owner."""
        self._link.require_owner("delete a saved explanation")
        self._link.query("SELECT casestore.delete_saved(%s, %s)", [self.name, str(reference)])

    def __repr__(self) -> str:
        return f"<CaseSet {self.name!r}>"


def _claims(end_user: str | None, purpose: str | None) -> dict[str, str]:
    given = {"end_user": end_user, "purpose": purpose}
    return {name: str(claim) for name, claim in given.items() if claim is not None}
