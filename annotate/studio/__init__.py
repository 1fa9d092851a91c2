"""Labelling in Label Studio."""
