"""Runs one judge on a Ray cluster."""
