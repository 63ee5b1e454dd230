"""Twelve models that are not in the catalogue, chosen before the preset `fast` was written."""
