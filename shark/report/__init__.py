"""The record of a run, and views of it."""
