"""The methods by which an explanation shows itself."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, cast

from casestore.present import record, text

if TYPE_CHECKING:
    from casestore.evidence.explanation import Explanation


class Outputs:
    """The text, tables and pictures of an `Explanation`. Heavy libraries load on first use."""

    @property
    def _explanation(self) -> Explanation:
        return cast("Explanation", self)

    def summary(self) -> str:
        """Return the verdict, its reason, the figures behind it and each case, as plain text."""
        return text.summary(self._explanation)

    def to_dict(self) -> dict[str, Any]:
        """Return the explanation in JSON's own types; NaN and infinities become None."""
        return record.to_record(self._explanation)
