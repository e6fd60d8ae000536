"""The parameter search, and the verdict that discounts it."""

from quantsel.optimization.search import SearchResult, optimize
from quantsel.optimization.space import Search
from quantsel.optimization.verdict import Verdict, judge
from quantsel.trading.strategies import section

__all__ = ["Search", "SearchResult", "Verdict", "judge", "optimize", "section"]
