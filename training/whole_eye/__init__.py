"""The shipped method: one network finds the eye, one sees its lids and iris, one its pupil."""
