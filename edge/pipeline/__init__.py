"""The one way from frames to samples, with no clock, thread or socket."""
