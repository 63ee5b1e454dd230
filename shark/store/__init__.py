"""Entries at rest: the local cache, tanks, and their snapshots."""
