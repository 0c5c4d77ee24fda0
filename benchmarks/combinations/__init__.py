"""The real daemon in random sequences of events, held to what must always be true."""
