# Screen and backtest each symbol by itself, and see which features hold across them.
data: {sample: indices}
label: {kind: volatility, horizon: 10}
universe: true
# jobs: {address: tcp://127.0.0.1:8786}   # run the symbols on a Dask cluster
