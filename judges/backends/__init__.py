"""Implementations of `base.Backend`."""
