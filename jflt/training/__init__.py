"""Engines, the compiled programs, and a loop that yields members. Nothing here knows files."""
