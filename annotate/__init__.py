"""Blind labelling by people."""
