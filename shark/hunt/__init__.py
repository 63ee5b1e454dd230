"""Searching for IREE's bugs with small programs. See docs/hunt.md.

`plan.py` chooses operators, and `draw.py` makes a valid program of them from `tables/`.
`recipes.py` writes it as a row, which `trial.py` takes through the ordinary stages. `causes.py`
groups the failures, and `findings.py` turns each cause into a row of found.csv and a report.
"""
