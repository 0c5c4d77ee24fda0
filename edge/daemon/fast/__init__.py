"""The process that carries eye frames to the wire."""
