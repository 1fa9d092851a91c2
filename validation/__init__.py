"""Sampling and statistics: tables in, numbers out, no I/O."""
