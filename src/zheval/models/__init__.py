"""Backends, and the path that a request takes to them."""
