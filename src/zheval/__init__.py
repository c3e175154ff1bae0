"""Evaluate Chinese language models."""
