"""Eye and face trackers, eye-movement events, label files and hit metrics."""
