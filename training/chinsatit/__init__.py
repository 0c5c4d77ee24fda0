"""Chinsatit and Saitoh (2017), CNN-Based Pupil Center Detection for Wearable Gaze Estimation
System. Applied Computational Intelligence and Soft Computing, 8718956.
"""
