"""Delimited text, streamed. pyarrow parses it; this package finds the table in it and settles its types."""
