"""The shared types and errors. Nothing here imports from another layer."""
