"""The web app: a thin front door to the library, served by `zheval serve`."""
