"""Drives models over items."""
