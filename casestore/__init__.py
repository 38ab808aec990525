"""Explain predictions with the training cases that they resemble."""
