"""Loads, updates, deletes and searches in any order, against a frame and NumPy."""

import uuid

import numpy as np
import pandas as pd
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from tests.search.oracle import assert_nearest, clustered, encode

FEATURES = ["a", "b", "c", "kind"]


def machine(store, login):
    loader = []

    class ChangingCases(RuleBasedStateMachine):
        @initialize(seed=st.integers(0, 2**32), rows=st.sampled_from([600, 30]))
        def first_load(self, seed, rows):
            self.rng, self.next_id = np.random.default_rng(seed), 0
            self.cases = self.fitted_on = self.new_rows(rows, kinds=3)
            self.case_set = store.load(uuid.uuid4().hex, self.cases, "label", "id", ["day"])
            store.grant_loader(login.name, self.case_set.name)
            loader[:] = loader or [login.store()]
            self.explainers = {"euclidean": self.case_set.explainer()}
            self.explainers["cosine"] = self.case_set.explainer(metric="cosine")

        def new_rows(self, rows, kinds=6):
            frame = pd.DataFrame(clustered(self.rng, rows, 3), columns=FEATURES[:3])
            frame.loc[self.rng.random(rows) < 0.03 * (kinds > 3), "b"] = np.nan
            self.next_id += rows
            return frame.assign(
                kind=[f"kind {number}" for number in self.rng.integers(0, kinds, rows)],
                label=self.rng.choice(["yes", "no"], rows),
                day=self.rng.integers(0, 100, rows),
                id=np.arange(self.next_id - rows, self.next_id),
            )

        def some(self, count):
            return self.rng.permutation(len(self.cases))[:count]

        def writer(self, as_loader):
            return loader[0] if as_loader else store

        @rule(
            added=st.sampled_from([0, 2, 90, 900]),
            changed=st.sampled_from([0, 3, 200]),
            as_loader=st.booleans(),
        )
        def load(self, added, changed, as_loader):
            rows = self.some(changed)
            updates = self.new_rows(len(rows)).assign(id=self.cases["id"].to_numpy()[rows])
            same = self.cases.drop(index=rows).head(2)
            new = self.new_rows(added + 1)
            table = pd.concat([part for part in (updates, same, new) if len(part)])
            report = self.writer(as_loader).load(self.case_set.name, table).report
            assert (report.added, report.updated, report.unchanged) == (
                len(new),
                len(rows),
                len(same),
            )
            kept = self.cases.drop(index=rows)
            parts = [part for part in (kept, updates.set_index(rows)) if len(part)]
            before = [pd.concat(parts).sort_index()] if parts else []
            self.cases = pd.concat([*before, new], ignore_index=True)

        @rule(count=st.sampled_from([1, 50, 10_000]), as_loader=st.booleans(), erase=st.booleans())
        def remove(self, count, as_loader, erase):
            rows = self.some(min(count, len(self.cases) - 2))
            ids = self.cases["id"].to_numpy()[rows]
            delete = self.writer(as_loader)[self.case_set.name].delete
            assert (self.case_set.erase if erase else delete)(ids) == len(rows)
            self.cases = self.cases.drop(index=rows).reset_index(drop=True)

        @rule()
        def reindex(self):
            self.case_set.reindex()

        @precondition(lambda self: self.fitted_on is not self.cases)
        @rule()
        def refit(self):
            self.case_set.refit()
            self.fitted_on = self.cases

        @invariant()
        def searches_agree_with_numpy(self):
            rows = self.new_rows(3)[FEATURES]
            cases, queries = encode(self.fitted_on[FEATURES], self.cases[FEATURES], rows)
            row_of = {case_id: row for row, case_id in enumerate(self.cases["id"])}
            day, label = int(self.rng.choice([1, 20, 80])), self.cases["label"].iloc[0]
            filters = {
                "none": (None, None),
                "day": ({"day": {"<": day}}, self.cases["day"] < day),
                "label": ({"label": "no"}, self.cases["label"] == "no"),
            }
            assert len(self.case_set) == len(self.cases)
            for metric, explainer in self.explainers.items():
                for where, eligible in filters.values():
                    found = explainer.explain_batch(rows, predictions=[label] * 3, where=where)
                    for e, query in zip(found, queries, strict=True):
                        hits = [(row_of[n.id], n.distance) for n in e.neighbors]
                        assert_nearest(hits, cases, query, 5, metric, eligible)
                        assert e.base_rate == (self.cases["label"] == label).mean()
                        for n in e.neighbors:
                            case = self.cases.iloc[row_of[n.id]]
                            assert (n.label, n.metadata["day"]) == (case["label"], case["day"])

    return ChangingCases


def test_the_index_stays_exact_through_any_changes(store, new_login):
    few = settings(max_examples=12, stateful_step_count=10)
    run_state_machine_as_test(machine(store, new_login("loader")), settings=few)
