# Weight two indices by the inverse of their forecast volatility, once a week.
data: {sample: indices}
label: {kind: volatility, horizon: 10}
strategy: {name: risk_parity.py}
backtest: {rebalance: weekly}
