"""Files, Yahoo and the offline sample. One validated price table comes out."""

from quantsel.data.files import price_files
from quantsel.data.prices import load_prices
from quantsel.data.sample import sample_prices
from quantsel.data.tables import read_table
from quantsel.data.yahoo import download_prices

__all__ = ["download_prices", "load_prices", "price_files", "read_table", "sample_prices"]
