"""Keeping the table that tells a search which cells it can skip."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from casestore.db import binary
from casestore.db.connection import Connection, fetch
from casestore.db.parameters import FLOAT4, INT2
from casestore.search import cells

_EMPTY = 3e38  # the clearance of a cell without cases: beyond any reach


def widen_surroundings(
    connection: Connection,
    space: int,
    centres: NDArray[Any],
    sketches: NDArray[Any],
    members: dict[int, NDArray[Any]],
) -> None:
    """Take in new sketches, whose rows in each cell are `members`. It writes only what changes."""
    before = _stored_clearances(connection, space, len(centres))
    clearances, spans = before.copy(), cells.spans(centres)
    for cell, rows in members.items():
        new = cells.clearances(centres, spans, cell, sketches[rows])
        clearances[:, cell] = np.minimum(clearances[:, cell], new)

    changed = np.flatnonzero((clearances != before).any(axis=1))
    connection.execute(
        "DELETE FROM casestore_data.surroundings WHERE space = %s AND cell = ANY (%s)",
        [space, (changed + 1).tolist()],
    )
    for homes in np.array_split(changed, -(-len(changed) // 200)) if len(changed) else ():
        order = np.argsort(clearances[homes], axis=1)
        places = homes[:, None], order
        columns = {
            "space": binary.integers(np.full(len(homes), space)),
            "cell": binary.integers(homes + 1),
            "cells": binary.number_arrays(INT2, (order + 1).astype(np.int16)),
            "spans": binary.number_arrays(FLOAT4, spans[places].astype(np.float32)),
            "clearances": binary.number_arrays(FLOAT4, clearances[places]),
        }
        binary.copy_rows(connection, "surroundings", columns)


def _stored_clearances(connection: Connection, space: int, count: int) -> NDArray[Any]:
    """Row h, column c: the clearance of cell c, seen from the centre of h."""
    matrix = np.full((count, count), _EMPTY, np.float32)
    for home, others, clearances in fetch(
        connection,
        """SELECT cell, array_send(cells), array_send(clearances)
        FROM casestore_data.surroundings WHERE space = %s""",
        [space],
    ):
        columns = binary.read_number_arrays(others, 1, "i2") - 1
        matrix[home - 1, columns] = binary.read_number_arrays(clearances, 1, "f4")
    return matrix
