# yaml-language-server: $schema=config.schema.json
# Run with:  quantsel run config.yaml
# Paths are relative to this file. `quantsel schema --markdown` lists every setting.

data:
  sample: nasdaq              # daily bars for 1999-2018; replace this line with one of these:
  # path: spy.csv             # a file, or a folder with one file a symbol
  # symbols: [SPY]            # download from Yahoo
  # start: 2005-01-01

features:
  preset: default             # `quantsel features` lists the catalogue
  plugins: [my_features.py]   # your own, audited for look-ahead on every run

label:
  kind: direction             # or return, volatility, triple_barrier, excess_return
  horizon: 5                  # bars, from the next bar's open

# The last 20% of the history is sealed and traded once. To select, fit and search again in every
# window instead, uncomment this:
# walk_forward: {train: 5Y, test: 1Y}

selection:
  alpha: 0.05                 # the chance of confirming any feature that predicts nothing

strategy:
  name: my_strategy.py        # or threshold, confidence, volatility_target, top_k

backtest:
  fees: 0.0005                # 5 basis points a side
  slippage: 0.0

optimize:
  objective: sharpe
  # grid:                     # in place of the strategy's own grid
  #   level: [0.0, 0.05, 0.1]
  #   model.max_depth: [2, 4]

seed: 0
