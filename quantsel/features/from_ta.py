"""What `ta` offers: the indicators that TA-Lib lacks, and ta's names for all of them."""

from collections.abc import Iterator
from functools import partial
from operator import attrgetter

import numpy as np
import pandas as pd

from quantsel.features.indicator import FREE, HLC, HLCV, LEVEL, C, Indicator, SymbolBars

_KELTNER = "Keltner's original channel over {w} bars"
# name: (ta's function, inputs, default window, words)
_FUNCTIONS = {
    "bbands_above": ("volatility.bollinger_hband_indicator", C, 20,
        "Whether the close is above the Bollinger bands of {w} bars"),
    "bbands_below": ("volatility.bollinger_lband_indicator", C, 20,
        "Whether the close is below the Bollinger bands of {w} bars"),
    "donchian_width": ("volatility.donchian_channel_wband", HLC, 20,
        "Range of the last {w} bars as a percentage of their mean close"),
    "donchian_position": ("volatility.donchian_channel_pband", HLC, 20,
        "Where the close lies in the range of the last {w} bars"),
    "keltner_middle": ("volatility.keltner_channel_mband", HLC, 20, f"Middle of {_KELTNER}"),
    "keltner_upper": ("volatility.keltner_channel_hband", HLC, 20, f"Top of {_KELTNER}"),
    "keltner_lower": ("volatility.keltner_channel_lband", HLC, 20, f"Bottom of {_KELTNER}"),
    "keltner_width": ("volatility.keltner_channel_wband", HLC, 20, f"Width of {_KELTNER}"),
    "keltner_position": ("volatility.keltner_channel_pband", HLC, 20,
        f"Where the close lies in {_KELTNER}"),
    "keltner_above": ("volatility.keltner_channel_hband_indicator", HLC, 20,
        f"Whether the close is above {_KELTNER}"),
    "keltner_below": ("volatility.keltner_channel_lband_indicator", HLC, 20,
        f"Whether the close is below {_KELTNER}"),
    "ulcer": ("volatility.ulcer_index", C, 14,
        "Typical depth of drawdowns over {w} bars (ulcer index)"),
    "ppo_signal": ("momentum.ppo_signal", C, 0, "Percentage price oscillator, signal line"),
    "ppo_hist": ("momentum.ppo_hist", C, 0, "Percentage price oscillator less its signal line"),
    "pvo_signal": ("momentum.pvo_signal", ("volume",), 0,
        "Percentage volume oscillator, signal line"),
    "pvo_hist": ("momentum.pvo_hist", ("volume",), 0,
        "Percentage volume oscillator less its signal line"),
    "vwap": ("volume.volume_weighted_average_price", HLCV, 14,
        "Volume-weighted average price over {w} bars"),
}  # fmt: skip
_LEVELS = {"keltner_middle", "keltner_upper", "keltner_lower", "vwap"}

# Each line: our name, the column of `ta.add_all_ta_features` that it is, and ta's function.
_NAMES = """
    ad volume_adi acc_dist_index
    obv volume_obv on_balance_volume
    cmf_20 volume_cmf chaikin_money_flow
    efi_13 volume_fi force_index
    emv_1 volume_em ease_of_movement
    emv_14 volume_sma_em sma_ease_of_movement
    pvt volume_vpt volume_price_trend
    vwap_14 volume_vwap volume_weighted_average_price
    mfi_14 volume_mfi money_flow_index
    nvi volume_nvi negative_volume_index
    bbands_middle_20 volatility_bbm bollinger_mavg
    bbands_upper_20 volatility_bbh bollinger_hband
    bbands_lower_20 volatility_bbl bollinger_lband
    bbw_20 volatility_bbw bollinger_wband
    percentb_20 volatility_bbp bollinger_pband
    bbands_above_20 volatility_bbhi bollinger_hband_indicator
    bbands_below_20 volatility_bbli bollinger_lband_indicator
    keltner_middle_10 volatility_kcc keltner_channel_mband
    keltner_upper_10 volatility_kch keltner_channel_hband
    keltner_lower_10 volatility_kcl keltner_channel_lband
    keltner_width_10 volatility_kcw keltner_channel_wband
    keltner_position_10 volatility_kcp keltner_channel_pband
    keltner_above_10 volatility_kchi keltner_channel_hband_indicator
    keltner_below_10 volatility_kcli keltner_channel_lband_indicator
    donchian_lower_20 volatility_dcl donchian_channel_lband
    donchian_upper_20 volatility_dch donchian_channel_hband
    donchian_middle_20 volatility_dcm donchian_channel_mband
    donchian_width_20 volatility_dcw donchian_channel_wband
    donchian_position_20 volatility_dcp donchian_channel_pband
    atr_10 volatility_atr average_true_range
    ulcer_14 volatility_ui ulcer_index
    macd trend_macd
    macd_signal trend_macd_signal
    macd_hist trend_macd_diff macd_diff
    sma_12 trend_sma_fast sma_indicator
    sma_26 trend_sma_slow
    ema_12 trend_ema_fast ema_indicator
    ema_26 trend_ema_slow
    vortex_plus_14 trend_vortex_ind_pos vortex_indicator_pos
    vortex_minus_14 trend_vortex_ind_neg vortex_indicator_neg
    vortex_diff_14 trend_vortex_ind_diff
    trix_15 trend_trix
    massi trend_mass_index mass_index
    dpo_20 trend_dpo
    kst trend_kst
    kst_signal trend_kst_sig kst_sig
    kst_diff trend_kst_diff
    ichimoku_conversion trend_ichimoku_conv ichimoku_conversion_line
    ichimoku_base trend_ichimoku_base ichimoku_base_line
    ichimoku_a trend_ichimoku_a
    ichimoku_b trend_ichimoku_b
    stc trend_stc
    adx_14 trend_adx
    plus_di_14 trend_adx_pos adx_pos
    minus_di_14 trend_adx_neg adx_neg
    cci_20 trend_cci
    cloud_a trend_visual_ichimoku_a
    cloud_b trend_visual_ichimoku_b
    aroon_up_25 trend_aroon_up
    aroon_down_25 trend_aroon_down
    aroonosc_25 trend_aroon_ind
    psar_up trend_psar_up
    psar_down trend_psar_down
    psar_up_indicator trend_psar_up_indicator
    psar_down_indicator trend_psar_down_indicator
    rsi_14 momentum_rsi
    stochrsi_14 momentum_stoch_rsi
    stochrsi_signal_14 momentum_stoch_rsi_k stochrsi_k
    stochrsi_slow_14 momentum_stoch_rsi_d stochrsi_d
    tsi momentum_tsi
    ultosc momentum_uo ultimate_oscillator
    stochf_14 momentum_stoch
    stochf_signal_14 momentum_stoch_signal
    willr_14 momentum_wr williams_r
    ao momentum_ao awesome_oscillator
    roc_12 momentum_roc
    ppo momentum_ppo
    ppo_signal momentum_ppo_signal
    ppo_hist momentum_ppo_hist
    pvo momentum_pvo
    pvo_signal momentum_pvo_signal
    pvo_hist momentum_pvo_hist
    kama_10 momentum_kama
    return_1 others_dr daily_return
    log_return_1 others_dlr daily_log_return
    cumulative_return others_cr
"""
_LINES = [line.split() for line in _NAMES.strip().splitlines()]
TA_COLUMNS = {theirs: ours for ours, theirs, *_ in _LINES}
ALIASES = {alias: ours for ours, *theirs in _LINES for alias in theirs} | {"wma_indicator": "wma_9"}


def ta_indicators() -> Iterator[Indicator]:
    for name, (function, inputs, window, words) in _FUNCTIONS.items():
        family = "volume" if "volume" in inputs else function.partition(".")[0]
        units = LEVEL if name in _LEVELS else FREE
        formula = partial(_compute, function, inputs)
        yield Indicator(
            name, family, inputs, words, formula, window, units, "ta", name.split("_")[0]
        )


def _compute(function: str, inputs: tuple[str, ...], bars: SymbolBars, window: int) -> np.ndarray:
    import ta

    series = [pd.Series(getattr(bars, name)) for name in inputs]
    values = attrgetter(function)(ta)(*series, **({"window": window} if window else {}))
    values = values.to_numpy(float, copy=True)
    values[: max(window - 1, 0)] = np.nan  # Some warm up with zeros or with part of a window.
    return values
