"""Similarity of activations that the user's own code reads from any model."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from copy import copy, deepcopy
from typing import Any

import numpy as np
from numpy.typing import NDArray

from casestore.errors import InputError, InputTypeError, StaleSpaceError
from casestore.schema import Schema
from casestore.similarity.arrays import as_vectors
from casestore.similarity.base import Parameters, Points, Rows, Similarity, model_columns
from casestore.similarity.checks import check_fitted
from casestore.similarity.extractors import ActivationExtractor, SklearnMLPActivationExtractor
from casestore.similarity.fingerprint import fingerprint, try_fingerprint, versioned
from casestore.similarity.pipelines import ModelInput, split
from casestore.similarity.standardise import standardisation, standardise


class CustomActivations(Similarity):
    """Cases are similar when the activations that an extractor reads from a model are.

    The vector is (a - μ)/s for the extractor's output a, with each unit's mean and deviation over
    the cases, or a itself if the extractor is `metric_ready`.

    A copy of the extractor is fitted once, through `fit_transform`, on the cases' original rows;
    the one passed in stays as it is. Its state is never stored. If it learns from the cases,
    another process fits it again and must reach the same state, or the space counts as stale.

    Args:
        model: Any model. The extractor gets it as it is, even if it is a Pipeline.
        extractor: An `ActivationExtractor`.
        version: Stands for the extractor, and for whatever in the model cannot be fingerprinted.
            Change it when they change.
    """

    def __init__(
        self, model: Any, extractor: ActivationExtractor, *, version: str | None = None
    ) -> None:
        if not isinstance(extractor, ActivationExtractor):
            raise InputTypeError(
                f"extractor must be an ActivationExtractor, but got {extractor!r}. "
                "Wrap a function of (model, X) in CallableActivationExtractor."
            )
        self.model = model
        self.extractor = extractor
        self.version = version
        if isinstance(extractor, SklearnMLPActivationExtractor):
            self._input = extractor.checked_input(model)
        else:
            self._input = ModelInput(model)
            # Other models need not follow the convention by which fitting is recognised.
            if type(final := split(model)[1]).__module__.startswith("sklearn."):
                check_fitted(final, self.name)
        # By state, because one strategy may serve several case sets at once.
        self._fitted: dict[str | None, ActivationExtractor] = {}

    def identity(self) -> Any:
        return versioned(self.version, self.model, self.extractor, self._input.transform)

    def inputs(self, schema: Schema) -> list[str]:
        return model_columns(self._input.first, schema)

    def predictor_input(self, rows: Rows, model: Any) -> Any:
        return self._input.for_predictor(rows, model)

    def fit(self, cases: Iterable[Rows]) -> Parameters:
        extractor, activations, state = self._fit_copy(cases)
        self._fitted[state] = extractor
        scaling = None if extractor.metric_ready else standardisation([activations])
        return {"state": state, "scaling": scaling}

    def resume(self, cases: Iterable[Rows], parameters: Parameters) -> None:
        if parameters["state"] is not None and parameters["state"] not in self._fitted:
            self._restore(cases, parameters)

    def transform(self, rows: Rows, parameters: Parameters) -> Points:
        if parameters["state"] not in self._fitted:
            self._restore([rows], parameters)  # any rows will do, if it learns nothing from them
        output = self._fitted[parameters["state"]].transform(self._input.original(rows))
        activations = as_vectors(output, len(rows), "The extractor")
        scaling = parameters["scaling"]
        return Points(activations if scaling is None else standardise(activations, scaling))

    def _restore(self, cases: Iterable[Rows], parameters: Parameters) -> None:
        extractor, _, state = self._fit_copy(cases)
        if state != parameters["state"]:
            raise StaleSpaceError(
                f"Fitting the {type(extractor).__name__} again did not give the state that made "
                "the stored vectors: the cases have changed, or its fit is random and needs a "
                "fixed seed."
            )
        self._fitted[state] = extractor

    def _fit_copy(
        self, cases: Iterable[Rows]
    ) -> tuple[ActivationExtractor, NDArray[Any], str | None]:
        """A fitted copy, its output, and a hash of what it learned (None if nothing)."""
        X = _joined([self._input.original(rows) for rows in cases])
        extractor = self._copy_extractor()
        output = extractor.fit_transform(self.model, X)
        activations = as_vectors(output, X.shape[0], "The extractor")
        if extractor.ignores_cases or self._kept_only_the_model(extractor):
            return extractor, activations, None
        return extractor, activations, try_fingerprint(extractor) or fingerprint(activations)

    def _copy_extractor(self) -> ActivationExtractor:
        extractor = copy(self.extractor)
        if extractor.ignores_cases:
            return extractor
        layers = self.model.modules() if hasattr(self.model, "named_modules") else ()
        shared = {id(part): part for part in (self.model, *layers)}
        shared[id(self.extractor)] = extractor
        for name, value in vars(self.extractor).items():
            with suppress(TypeError):  # handles, such as a connection, stay shared
                vars(extractor)[name] = deepcopy(value, dict(shared))
        return extractor

    def _kept_only_the_model(self, fitted: ActivationExtractor) -> bool:
        if any(vars(cls).get("__slots__") for cls in type(fitted).__mro__):
            return False
        names = [name for name, value in vars(fitted).items() if value is not self.model]
        before, after = (
            try_fingerprint([vars(extractor).get(name) for name in names])
            for extractor in (self.extractor, fitted)
        )
        return before is not None and before == after


def _joined(chunks: list[Any]) -> Any:
    if not chunks:
        raise InputError("An extractor cannot be fitted without cases. Load some first.")
    if isinstance(chunks[0], np.ndarray):
        return np.concatenate(chunks)
    if hasattr(chunks[0], "tocsr"):
        from scipy.sparse import vstack

        return vstack(chunks, format="csr")

    import pandas as pd

    return pd.concat(chunks, ignore_index=True)
