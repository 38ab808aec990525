"""Building spaces and calling the SQL search."""
