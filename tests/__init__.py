"""Tests of the harness itself, in the layout of shark/."""
