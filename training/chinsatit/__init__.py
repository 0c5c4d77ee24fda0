"""Chinsatit and Saitoh (2017): a classifier of eye states, ahead of regressors of the centre."""
