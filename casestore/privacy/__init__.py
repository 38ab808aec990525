"""Policies, the audit and erasure."""
