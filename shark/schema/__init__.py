"""Frozen values, and the formats in which they are stored."""
