"""Evaluations that are ordered on the web."""
