"""Landmarks from a webcam: the shipped small network, and Larumbe-Bergera et al. (2021)."""
