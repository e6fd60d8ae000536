"""Files, Yahoo and the offline sample. One validated price table comes out."""

from quantsel.data.prices import load_prices
from quantsel.data.sample import sample_prices

__all__ = ["load_prices", "sample_prices"]
