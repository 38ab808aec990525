"""Scores and verdicts from neighbours. Nothing here touches the database."""
