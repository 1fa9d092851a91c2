"""Shared types, the study store, readers and the simulated benchmark."""
