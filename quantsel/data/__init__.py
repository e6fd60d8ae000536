"""Files, Yahoo and the offline sample. One validated price table comes out."""

from quantsel.data.files import price_files
from quantsel.data.holdings import read_holdings
from quantsel.data.jumps import doubtful_jumps
from quantsel.data.prices import load_prices
from quantsel.data.resample import resample_bars
from quantsel.data.sample import sample_prices
from quantsel.data.spacing import bar_length
from quantsel.data.tables import read_table
from quantsel.data.yahoo import download_prices, recent_prices

__all__ = [
    "bar_length",
    "doubtful_jumps",
    "download_prices",
    "load_prices",
    "price_files",
    "read_holdings",
    "read_table",
    "recent_prices",
    "resample_bars",
    "sample_prices",
]
