"""Ask Yahoo for one ticker's finished bars, through yfinance."""

import random
import re
import warnings
from json import JSONDecodeError
from time import sleep
from typing import Any

import pandas as pd

from quantsel.errors import DataError

_DAYS_KEPT = {"1m": 30, "1h": 730, "60m": 730} | dict.fromkeys(
    ("2m", "5m", "15m", "30m", "90m"), 60
)
_DAYS_OF_MINUTES = 8  # the most one-minute bars that one request may span
_LONG_BARS = {"1d": {"days": 1}, "1wk": {"weeks": 1}, "1mo": {"months": 1}, "3mo": {"months": 3}}
_QUOTE_DELAY = pd.Timedelta(minutes=30)
_ATTEMPTS = 5
_SERVER_FAULT = re.compile(r"(?i)server|gateway|unavailable|time.?out|\b50\d\b")


class NotListedError(DataError):
    """Yahoo has answered, and has no such symbol or no bars of it."""


def oldest_start(interval: str, now: pd.Timestamp) -> pd.Timestamp:
    """The first date from which one request can run up to now."""
    if interval not in _DAYS_KEPT:
        return pd.Timestamp("1927-01-01")
    days = _DAYS_OF_MINUTES if interval == "1m" else _DAYS_KEPT[interval]
    return now.tz_localize(None).normalize() - pd.Timedelta(days=days - 2)


def download(
    ticker: str,
    first: pd.Timestamp | None,
    stop: pd.Timestamp | None,
    interval: str,
    now: pd.Timestamp,
) -> pd.DataFrame:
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
        raise NotListedError(_no_bars(ticker, interval))
    if interval in _DAYS_KEPT:
        # Yahoo sends dividends with intraday bars, but no close that is adjusted for them.
        kept_value = 1 - (bars["Dividends"] / bars["Close"].shift()).fillna(0)
        later = kept_value.where(kept_value > 0.5, 1)[::-1].cumprod()[::-1].shift(-1, fill_value=1)
        bars["Adj Close"] = bars["Close"] * later
    bars = bars.filter(["Open", "High", "Low", "Close", "Adj Close", "Volume"])
    # A currency pair or a future is a bet that needs no cash in the currency of its quote.
    funded = meta.get("instrumentType") not in ("CURRENCY", "FUTURE")
    bars.attrs = {"currency": meta.get("currency") if funded else None}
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
                try:
                    return _ask(yfinance.Ticker(ticker), first, stop, interval)
                except Exception as error:
                    if not _may_pass(error):
                        raise
                sleep(2**attempt + random.random())
            return _ask(yfinance.Ticker(ticker), first, stop, interval)
    except Exception as error:
        raise _explain(error, ticker, interval) from error
    finally:
        yfinance.config.debug.hide_exceptions = hidden


def _ask(client: Any, first: Any, stop: Any, interval: str) -> tuple[pd.DataFrame, Any]:
    from yfinance import exceptions

    # yfinance caches replies by their arguments, failures included. A random timeout makes each
    # retry a new request.
    options = {"auto_adjust": False, "timeout": 10 + random.SystemRandom().random()}
    try:
        bars = client.history(start=first, end=stop, interval=interval, **options)
    except exceptions.YFTzMissingError:
        # This stands for an unknown symbol and a failing server alike. A request by period needs
        # no time zone, and so raises with Yahoo's own reason.
        client.history(period="5d", **options)
        raise exceptions.YFDataException("no time zone") from None
    except exceptions.YFPricesMissingError as error:
        if error.yahoo_reason or client.history_metadata.get("exchangeTimezoneName"):
            raise
        raise exceptions.YFDataException("no chart") from None
    return bars, client.history_metadata


def _may_pass(error: Exception) -> bool:
    """Whether it is a rate limit or a fault of the server, whose reply then holds no chart."""
    from yfinance import exceptions

    if isinstance(error, exceptions.YFPricesMissingError):
        return bool(_SERVER_FAULT.search(error.yahoo_reason or ""))
    if status := getattr(getattr(error, "response", None), "status_code", None):
        return bool(status >= 500)
    kinds = exceptions.YFRateLimitError, exceptions.YFDataException, JSONDecodeError, KeyError
    return isinstance(error, kinds)


def _explain(error: Exception, ticker: str, interval: str) -> DataError:
    from yfinance import exceptions

    reason = getattr(error, "yahoo_reason", None) or ""
    status = getattr(getattr(error, "response", None), "status_code", None)
    if isinstance(error, exceptions.YFRateLimitError):
        return DataError(
            f"Yahoo still limits requests after {_ATTEMPTS} tries for {ticker}; try again later"
        )
    if "delisted" in reason or status == 404:
        return NotListedError(
            f"Yahoo does not know the symbol {ticker!r}; check its spelling and exchange suffix"
        )
    if "not available" in reason:
        return DataError(
            f"{ticker}: the range is too long or too old for {interval} bars: {reason}"
        )
    if isinstance(error, exceptions.YFPricesMissingError) and not _may_pass(error):
        return NotListedError(_no_bars(ticker, interval) + (f": {reason}" if reason else ""))
    if isinstance(error, OSError) and not isinstance(error, ValueError) and not status:
        return DataError(
            f"cannot reach Yahoo, and the cache lacks {ticker} for these dates; check the network"
        )
    return DataError(
        f"Yahoo's reply for {ticker} is unusable: {' '.join(str(error).split())[:120]}"
    )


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
