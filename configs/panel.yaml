# Rank symbols by their forecast return over the others', and hold the best.
# Point `data` at a folder with one file a symbol, as in `data: {path: prices/}`, and raise k.
data: {sample: indices}
features: {preset: small, ranks: true}
label: {kind: excess_return, horizon: 10}
walk_forward: {train: 5Y, test: 2Y}
strategy: {name: top_k, params: {k: 1}}
backtest: {rebalance: weekly}
