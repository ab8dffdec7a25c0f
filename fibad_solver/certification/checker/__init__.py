"""The trusted checker. A claim is certified only if its check returns.

That is `checks.check_claim` for borders and transversals, `itemsets.check_itemsets`, or `minimum.iter_lower_bounds`.

It shares no logic with the code that it checks: it has its own renumbering, sorting, complementing and counting, and
imports only NumPy, the kernel decorators and records, the budget and the errors.
"""
