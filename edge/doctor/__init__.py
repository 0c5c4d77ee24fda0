"""Checks and a report. Each check imports the libraries that it needs, as any may be broken."""
