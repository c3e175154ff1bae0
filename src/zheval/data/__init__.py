"""Finding, downloading and reading files."""
