"""Runs in Label Studio's own environment, so it imports nothing of voirdire's."""
