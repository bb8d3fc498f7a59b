"""The commands behind ./dev. Standard library only, so that they run on a fresh machine."""
