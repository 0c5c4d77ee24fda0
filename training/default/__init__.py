"""The shipped method: a searching classifier and a close-up regressor."""
