"""Metrics of generated text. Characters are code points, with spaces and punctuation included."""
