"""From a failure to the smallest program that fails in the same way. See docs/reducing.md.

subject.py ─► original.py ─► start.py ─► strategy.py ─► writing.py
what to       how it fails;  one call    cutting.py, simplifying.py
reduce        the reference  that fails    │ specimens, made by editor.py and edits/
                                         search.py ─► lab.py: does it fail the same way?
"""
