# Buy dips in an uptrend, and let a model choose which of those trades to take.
data: {sample: nasdaq}
strategy: {name: dip_buying.py}
backtest: {max_hold: 10}
