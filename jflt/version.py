"""The version of jflt. The package's metadata and each run folder take it from here."""

__version__ = "0.1.0"
