"""Fitting a model to the trials of an experiment."""
