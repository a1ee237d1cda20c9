"""Turns every accepted input into one canonical batch, and raises all shape errors."""
