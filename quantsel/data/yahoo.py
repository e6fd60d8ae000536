"""Download prices from Yahoo once, and serve every rerun from a Parquet cache."""

import datetime as dt
import os
import random
import tempfile
import warnings
from contextlib import suppress
from pathlib import Path
from time import sleep
from typing import Any, Literal, get_args
from urllib.parse import quote

import pandas as pd

from quantsel.data.prices import load_prices, time_range
from quantsel.data.sheet import require_choice
from quantsel.errors import ConfigError, DataError
from quantsel.progress import step

Interval = Literal["1m", "2m", "5m", "15m", "30m", "60m", "90m", "1h", "1d", "1wk", "1mo", "3mo"]

_DAYS_KEPT = {"1m": 30, "1h": 730, "60m": 730} | dict.fromkeys(
    ("2m", "5m", "15m", "30m", "90m"), 60
)
_DAYS_OF_MINUTES = 8  # the most one-minute bars that one request may span
_LONG_BARS = {"1d": {"days": 1}, "1wk": {"weeks": 1}, "1mo": {"months": 1}, "3mo": {"months": 3}}
_QUOTE_DELAY = pd.Timedelta(minutes=30)
_ATTEMPTS = 5


def download_prices(
    symbols: str | list[str],
    *,
    start: dt.date | str | None = None,
    end: dt.date | str | None = None,
    interval: Interval = "1d",
    adjust: bool = True,
    cache_dir: Path | str | None = None,
    refresh: bool = False,
) -> pd.DataFrame:
    """Finished bars from Yahoo, in the form that `load_prices` gives.

    Each request is cached whole. Pieces are never joined, since Yahoo rescales the past at
    every dividend and split.

    Parameters
    ----------
    symbols
        Yahoo's tickers.
    start
        First date. By default as far back as Yahoo goes for the interval.
    end
        Last date, inclusive. By default the day of the first download.
    interval
        Length of a bar.
    adjust
        Adjust open, high, low and close for dividends. Yahoo always adjusts for splits.
    cache_dir
        Folder for the Parquet cache. By default the user's cache folder.
    refresh
        Download again, even if the cache has this request.
    """
    from platformdirs import user_cache_path

    require_choice("interval", interval, *get_args(Interval))
    listed = symbols.replace(",", " ").split() if isinstance(symbols, str) else symbols
    tickers = list(dict.fromkeys(str(symbol).strip().upper() for symbol in listed))
    if not tickers or not all(tickers):
        raise ConfigError("symbols must name at least one ticker, and none may be empty")
    first, stop = time_range(start, end)
    folder = Path(cache_dir).expanduser() if cache_dir else user_cache_path("quantsel") / "yahoo"
    span = "_".join("open" if t is None else f"{t:%Y%m%dT%H%M%S}" for t in (first, stop))
    frames = {}
    with step("Downloading from Yahoo", len(tickers)) as advance:
        for ticker in tickers:
            file = folder / f"{quote(ticker, safe='')}_{interval}_{span}.parquet"
            if refresh or not file.exists():
                _store(_download(ticker, first, stop, interval), file)
            try:
                frames[ticker] = pd.read_parquet(file)
            except (OSError, ValueError):
                raise DataError(f"the cached {file} is damaged; set refresh to True") from None
            advance()
    # Nobody can correct Yahoo's copy, so its impossible bars are dropped with a note.
    return load_prices(frames, adjust=adjust, bad_bars="drop", duplicates="last")


def _store(bars: pd.DataFrame, file: Path) -> None:
    """Write under another name first, so that a crash leaves no half file in the cache."""
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=file.parent) as scratch:
            bars.to_parquet(Path(scratch) / file.name)
            os.replace(Path(scratch) / file.name, file)
    except OSError as error:
        raise DataError(
            f"cannot write to {file.parent} ({error.strerror}); set cache_dir"
        ) from None


def _now() -> pd.Timestamp:
    return pd.Timestamp.now("UTC")


def _download(
    ticker: str, first: pd.Timestamp | None, stop: pd.Timestamp | None, interval: str
) -> pd.DataFrame:
    now = _now()
    today = now.tz_localize(None).normalize()
    if interval in _DAYS_KEPT:
        kept = _DAYS_KEPT[interval]
        reach = _DAYS_OF_MINUTES if interval == "1m" else kept
        last = min(stop or pd.Timestamp.max, today + pd.Timedelta(days=1))
        oldest = today - pd.Timedelta(days=kept - 1)
        first = first or max(last - pd.Timedelta(days=reach - 1), oldest + pd.Timedelta(days=1))
        if first < oldest or first >= last or (last - first).days > reach:
            limit = f", {reach} days at a time" if reach < kept else ""
            raise DataError(
                f"{ticker}: the range is too long or too old for {interval} bars, which Yahoo "
                f"keeps for the last {kept} days{limit}; move start or lengthen interval"
            )
    bars, meta = _request(ticker, first or pd.Timestamp("1927-01-01"), stop, interval)
    if not bars.empty:
        bars = bars[_finished(bars.index, meta, interval, now, stop)].dropna(subset="Close")
    if bars.empty:
        raise DataError(_no_bars(ticker, interval))
    bars = bars.filter(["Open", "High", "Low", "Close", "Adj Close", "Volume"])
    bars.attrs = {"notes": [f"downloaded from Yahoo on {today.date()}; refresh gets newer bars"]}
    return bars


def _no_bars(ticker: str, interval: str) -> str:
    return f"Yahoo knows {ticker} but sent no finished {interval} bars for these dates"


def _request(
    ticker: str, first: pd.Timestamp, stop: pd.Timestamp | None, interval: str
) -> tuple[pd.DataFrame, Any]:
    import yfinance

    # `yfinance.download` answers every failure with an empty frame; `history` can raise.
    hidden, yfinance.config.debug.hide_exceptions = yfinance.config.debug.hide_exceptions, False
    try:
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            for attempt in range(1, _ATTEMPTS):
                with suppress(yfinance.exceptions.YFRateLimitError):
                    return _ask(yfinance.Ticker(ticker), first, stop, interval)
                sleep(2**attempt + random.random())
            return _ask(yfinance.Ticker(ticker), first, stop, interval)
    except Exception as error:
        raise DataError(_explain(error, ticker, interval)) from error
    finally:
        yfinance.config.debug.hide_exceptions = hidden


def _ask(client: Any, first: Any, stop: Any, interval: str) -> tuple[pd.DataFrame, Any]:
    # yfinance remembers replies by their arguments, failures included, so each timeout differs.
    timeout = 10 + random.SystemRandom().random()
    bars = client.history(
        start=first, end=stop, interval=interval, auto_adjust=False, timeout=timeout
    )
    return bars, client.history_metadata


def _explain(error: Exception, ticker: str, interval: str) -> str:
    from yfinance import exceptions

    reason = getattr(error, "yahoo_reason", None) or ""
    status = getattr(getattr(error, "response", None), "status_code", None)
    if isinstance(error, exceptions.YFRateLimitError):
        return f"Yahoo still limits requests after {_ATTEMPTS} tries for {ticker}; try again later"
    if isinstance(error, exceptions.YFTzMissingError) or "delisted" in reason or status == 404:
        return f"Yahoo does not know the symbol {ticker!r}; check its spelling and exchange suffix"
    if "not available" in reason:
        return f"{ticker}: the range is too long or too old for {interval} bars: {reason}"
    if isinstance(error, exceptions.YFPricesMissingError):
        return _no_bars(ticker, interval) + (f": {reason}" if reason else "")
    if isinstance(error, OSError) and not isinstance(error, ValueError) and not status:
        return (
            f"cannot reach Yahoo, and the cache lacks {ticker} for these dates; check the network"
        )
    return f"Yahoo's reply for {ticker} is unusable: {' '.join(str(error).split())[:120]}"


def _finished(
    starts: pd.DatetimeIndex, meta: Any, interval: str, now: pd.Timestamp, stop: pd.Timestamp | None
) -> Any:
    """Which bars had ended by the time of the reply, and by the end of the range asked for."""
    if interval in _LONG_BARS:
        ends = (starts.tz_localize(None) + pd.DateOffset(**_LONG_BARS[interval])).tz_localize(
            starts.tz, ambiguous=False, nonexistent="shift_forward"
        )
    else:
        ends = starts + pd.Timedelta(interval.replace("m", "min"))
    in_range = True if stop is None else ends.tz_localize(None) <= stop
    session = meta.get("currentTradingPeriod", {}).get("regular")
    if session is None:
        return in_range & (ends <= now)
    opens, closes, traded = session["start"], session["end"], meta.get("regularMarketTime")
    if interval == "1d" or interval in _DAYS_KEPT:
        ends = ends.where((starts >= closes) | (ends <= closes), closes)
    # Quotes are delayed, so during a session the last trade, not the clock, says how far it got.
    trading = traded is not None and opens <= traded < closes
    if trading and (now < closes + _QUOTE_DELAY or traded < closes - _QUOTE_DELAY):
        now = min(now, traded)
    return in_range & (ends <= now)
