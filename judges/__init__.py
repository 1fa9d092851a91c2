"""Runs models, as judges and as the models under test."""
