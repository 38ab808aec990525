"""The methods by which an explanation shows itself."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, cast

from casestore.present import record, text

if TYPE_CHECKING:
    from os import PathLike

    import pandas as pd
    from matplotlib.figure import Figure
    from rich.console import RenderableType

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

    def to_frame(self) -> pd.DataFrame:
        """Return the query and its cases side by side, in their original values.

        The columns are ``query``, ``neighbor 1``… and ``opposing 1``…. Rows are indexed by section
        (``case``, ``feature`` or ``metadata``) and name, so ``frame.loc["feature"]`` holds the
        features, and no name of yours can collide with ``id``, ``label`` or ``distance``.
        """
        from casestore.present.frame import to_frame

        return to_frame(self._explanation)

    def to_html(self) -> str:
        """Return a self-contained HTML page that needs no network and no script."""
        from casestore.present.html import html_report

        return html_report(self._explanation)

    def plot(
        self,
        plot_type: str = "radar",
        highlight_differences: bool = True,
        show_distances: bool = True,
        save_path: str | PathLike[str] | None = None,
        figsize: tuple[float, float] = (12, 8),
        *,
        max_features: int | None = None,
    ) -> Figure:
        """Draw the query beside its cases, each feature on its own scale, and return the figure.

        No window opens. A notebook shows the returned figure; elsewhere, save it, or hand it to
        pyplot with ``plt.figure(figure); plt.show()``.

        Args:
            plot_type: ``radar``, ``bar`` or ``parallel``. A radar needs three features, so fewer
                are drawn as bars.
            highlight_differences: Emphasise the features in which the cases differ most.
            show_distances: Give each case's distance in the legend.
            save_path: Also write the picture here, in the format of the file's extension.
            figsize: Width and height in inches.
            max_features: Draw at most this many features, those that differ most. The default is
                what the type of plot has room for.
        """
        from casestore.present.plots import draw

        return draw(
            self._explanation, plot_type, highlight_differences, show_distances, save_path,
            figsize, max_features,
        )  # fmt: skip

    def _repr_html_(self) -> str:
        from casestore.present.html import html_fragment

        return html_fragment(self._explanation)

    def __rich__(self) -> RenderableType:
        from casestore.present.terminal import TerminalView

        return TerminalView(self._explanation)
