"""Pure functions: reading answers, text metrics and statistics."""
