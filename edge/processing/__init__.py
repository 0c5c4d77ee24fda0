"""`gazed process`: a recording is tracked and calibrated again, into a new recording."""
