"""Connections, the embedded server, tables and upgrades."""
