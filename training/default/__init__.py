"""The method that sees only the pupil: a searching classifier and a close-up regressor."""
