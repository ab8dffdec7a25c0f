"""Borders of frequent itemsets and minimal hypergraph transversals.

>>> import fibad_solver as fs
>>> exact = fs.borders([["a", "b"], ["a", "b"], ["a", "c"]], min_count=2)
>>> exact.positive.to_lists(), exact.negative.to_lists()
([['a', 'b']], [['c']])

The public names stand in `__init__.pyi`. Each loads on first use, so importing the package is instant.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
