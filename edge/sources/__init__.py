"""Opening any SOURCE, and playing it to the pipeline."""
