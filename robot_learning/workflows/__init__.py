"""Whole jobs: train, evaluate, report. They hand the plant to the learner."""
