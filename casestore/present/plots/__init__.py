"""Pictures of a query beside its cases."""

from casestore.present.plots.figure import draw

__all__ = ["draw"]
