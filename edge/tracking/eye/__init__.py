"""Trackers for a camera that sees one eye from close up."""
