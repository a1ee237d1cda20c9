"""Whole evaluations: all rows in one call, as a report or a comparison of models."""
