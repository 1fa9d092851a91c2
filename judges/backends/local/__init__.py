"""The backend for a model in this process."""
