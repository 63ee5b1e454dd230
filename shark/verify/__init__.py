"""Verdicts: comparing values, and judging known failures."""
