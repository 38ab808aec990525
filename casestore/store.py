"""The store: one database of case sets, policies and their audit."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from datetime import datetime
from typing import TYPE_CHECKING, Any, Self

from casestore import loading
from casestore.case_set import CaseSet
from casestore.db.catalogue import check_name
from casestore.db.connection import Database, Location, fetch_value
from casestore.db.link import Link
from casestore.db.location import named_location
from casestore.errors import InputError
from casestore.explaining.settings import whole_number
from casestore.ingest.options import load_options
from casestore.present.load_report import LoadReport
from casestore.privacy import policies, seals
from casestore.privacy.policies import Names
from casestore.search.filters import untyped_id_json
from casestore.similarity import Similarity

if TYPE_CHECKING:
    import pandas as pd


class CaseStore:
    """A store of training cases. Close it, or use it in a ``with`` block.

    Args:
        location: A folder, which gets an embedded server, or a ``postgresql://`` URL. By default
            ``$CASESTORE_URL``. A new folder or an empty database is set up on first use.
        role: A database role to act as, for a login to which several policies apply.
    """

    def __init__(self, location: Location | None = None, *, role: str | None = None) -> None:
        self._link = Link(named_location(location), role)

    @staticmethod
    def upgrade(location: Location | None = None) -> bool:
        """Bring a store from an older casestore up to date. Returns whether anything changed."""
        from casestore.db.install import upgrade

        with closing(Database(named_location(location))) as database:
            return upgrade(database)

    @property
    def conninfo(self) -> str:
        """The libpq connection string, for other clients while this store is open."""
        return self._link.conninfo

    def close(self) -> None:
        """Close the connections. The last process to close a folder stops its server."""
        self._link.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<CaseStore {self._link.label}>"

    def load(
        self,
        name: str,
        data: Any,
        label: Any = None,
        id: Any = None,
        metadata: Any = None,
        **options: Any,
    ) -> CaseSet:
        """Load cases into a new or existing case set, all or nothing.

        With ids, a later load adds the new ones and updates the changed ones. Without, it
        appends, unless the case set already holds exactly that table.

        Args:
            name: The case set.
            data: A frame, array, sparse matrix, Arrow table, iterator of frames, or file path.
            label: The label's column, or one value per row. A later load needs no column names.
            id: The ids' column, or one value per row.
            metadata: Columns that are provenance, not features; or for each name, its values.
            options: `ignore`, `types`, `weights`, `feature_names`, `embeddings`, `task` and
                `source`; for files also `names`, `separator`, `decimal`, `date_format`, `missing`,
                `encoding` and `sheet`.
        """
        given = load_options(label=label, id=id, metadata=metadata, **options)
        return CaseSet(self._link, name, loading.load(self._link, name, data, given))

    def preview(
        self,
        name: str,
        data: Any,
        label: Any = None,
        id: Any = None,
        metadata: Any = None,
        **options: Any,
    ) -> LoadReport:
        """Read and check the data as `load` would, and store nothing."""
        given = load_options(label=label, id=id, metadata=metadata, **options)
        return loading.preview(self._link, name, data, given)

    def case_sets(self) -> pd.DataFrame:
        """The case sets that this role may read or load."""
        return self._link.records("SELECT * FROM casestore.case_sets", [])

    def __iter__(self) -> Iterator[str]:
        return (name for (name,) in self._link.query("SELECT name FROM casestore.case_sets"))

    def __getitem__(self, name: str) -> CaseSet:
        check_name(name)
        case_set = CaseSet(self._link, name)
        case_set._listed("name")
        return case_set

    def drop(self, name: str, *, discard_saved: bool = False) -> None:
        """Remove a case set with its spaces and policies. Its audit rows stay."""
        check_name(name)
        with self._link.changing(name, "drop a case set") as (connection, case_set):
            sql = "SELECT count(*) FROM casestore_data.saved_explanations WHERE case_set = %s"
            if (saved := fetch_value(connection, sql, [case_set.id])) and not discard_saved:
                raise InputError(
                    f"{name!r} has {saved:,} saved explanation(s), which would be lost. To drop "
                    "them too, pass discard_saved=True or --discard-saved."
                )
            connection.execute("SELECT casestore_internal.drop_case_set(%s)", [name])

    def grant(
        self,
        role: str,
        case_set: str,
        features: Names = None,
        metadata: Names = None,
        *,
        pseudonyms: Names = None,
        where: Mapping[str, Any] | None = None,
        max_k: int = 100,
        cases_per_day: int | None = 100_000,
        similarity: Similarity | Sequence[Similarity] | None = None,
        metric: str = "euclidean",
        scale_data: bool = True,
    ) -> None:
        """Let an existing database role read a case set. This replaces its earlier policy there.

        The label and the id are always shown. The space over the visible features is built.

        Args:
            role: A login or a group.
            case_set: The case set's name.
            features: The features and embeddings that it may see; by default all features.
            metadata: The metadata that it may see; by default none.
            pseudonyms: Metadata to show as keyed pseudonyms; with ``"id"``, the ids too.
            where: A filter, as in `CaseExplainer.explain_instance`, on the rows that it may see.
            max_k: The most cases per query, opposing ones included.
            cases_per_day: The most cases that one login may ask for in a day; None for no limit.
            similarity: Further strategies to build spaces for, on the permitted rows.
            metric: The metric of those spaces, or of one more feature space.
            scale_data: Likewise.
        """
        terms = policies.ReaderTerms(
            features,
            metadata,
            pseudonyms,
            where,
            max_k,
            cases_per_day,
            similarity,
            metric,
            scale_data,
        )
        policies.grant_reader(self._link, role, case_set, terms)

    def grant_aggregate(
        self,
        role: str,
        case_set: str,
        *,
        classes: Sequence[Any],
        budget: float,
        epsilon: float = 1.0,
        ranges: Mapping[str, tuple[Any, Any]] | None = None,
        categories: Mapping[str, Sequence[Any]] | None = None,
        max_k: int = 100,
    ) -> None:
        """Let a role get only differentially private counts, by `CaseSet.count_neighbors`.

        Declare the ranges, categories and classes from what is public, not from the cases.

        Args:
            role: A login or a group, whose members share the budget.
            case_set: The case set's name.
            classes: The labels that may be counted.
            budget: The total epsilon. What was spent under an earlier grant still counts.
            epsilon: What one count spends.
            ranges: The lowest and highest value of each numeric feature to use.
            categories: The values of each categorical feature to use.
            max_k: The largest k.
        """
        policies.grant_aggregate(
            self._link, role, case_set, ranges=ranges or {}, categories=categories or {},
            classes=classes, epsilon=epsilon, budget=budget, max_k=max_k,
        )  # fmt: skip

    def grant_loader(self, role: str, case_set: str) -> None:
        """Let a role add, update and delete the cases of an existing case set, but read none."""
        self._as_owner("grant access", "add_duty(%s, %s, 'loader')", case_set, role)

    def grant_auditor(self, role: str) -> None:
        """Let a role read, seal and verify the audit, but read no case."""
        self._as_owner("grant access", "add_duty(NULL, %s, 'auditor')", role)

    def revoke(self, role: str, case_set: str | None = None) -> None:
        """Take away what a role was granted on one case set, or everywhere, with its tickets."""
        self._as_owner("revoke access", "revoke(%s, %s)", case_set, role)

    def _as_owner(self, action: str, call: str, *arguments: Any) -> None:
        self._link.require_owner(action)
        with self._link.transaction() as connection:
            connection.execute(f"SELECT casestore_internal.{call}", arguments)

    def grants(self) -> pd.DataFrame:
        """Every policy and duty. For the owner."""
        self._link.require_owner("list the grants")
        return self._link.records("SELECT * FROM casestore.grants ORDER BY role, case_set", [])

    def audit_log(
        self,
        *,
        case_set: str | None = None,
        login: str | None = None,
        action: str | None = None,
        since: datetime | str | None = None,
        limit: int | None = None,
        after_id: int | None = None,
    ) -> pd.DataFrame:
        """The audit, oldest row first: the last `limit` rows, or the next ones `after_id`."""
        limit = None if limit is None else whole_number("limit", limit, 0)
        return self._link.records(
            "SELECT * FROM casestore.audit_entries(%s, %s, %s, %s, %s, %s)",
            [case_set, login, action, since, limit, after_id],
        )

    def who_saw(self, case_set: str, case_id: Any) -> pd.DataFrame:
        """Each disclosure of any revision of one case."""
        sql = "SELECT * FROM casestore.disclosures_of(%s, %s)"
        return self._link.records(sql, [case_set, json.dumps(untyped_id_json(case_id))])

    def seen_by(self, login: str) -> pd.DataFrame:
        """Each case that a login was shown: by key, and for the owner also by id."""
        return self._link.records("SELECT * FROM casestore.seen_by(%s)", [login])

    def seal_audit(self) -> str:
        """Seal the rows written since the last seal. Keep the returned hash outside the store."""
        return seals.seal(self._link)

    def verify_audit(self, kept_hash: str | None = None) -> seals.Verification:
        """Check every seal, and that one has the hash that you kept. Raises `AuditError` if not."""
        return seals.verify(self._link, kept_hash)
