data:
  sample: sp500
  symbols:
  start: '2015-01-01'
  end: '2016-12-31'
features:
  preset: small
  names: []
  windows:
  plugins: []
  ranks: false
  outside: []
  scale_free: true
label:
  uniqueness: false
  kind: direction
  horizon: 5
  entry: next_open
  barrier: 1.0
  volatility_window: 20
  benchmark:
split:
  train_size: 0.8
selection:
  method: holdout
  alpha: 0.05
  error_rate: familywise
  n_trials:
  always_keep: []
  keep_tentative: false
  one_per_cluster: false
  cluster_correlation: 0.9
  engine: auto
  device: auto
  n_estimators:
  max_depth:
  max_iter: 100
  perc: 100
  two_step: true
  rough_fix: false
  early_stopping: false
  n_iter_no_change: 20
  n_jobs:
model:
  estimator: sklearn.linear_model.LogisticRegression
  params: {}
strategy:
  name: threshold
  params:
backtest:
  fees: 0.0005
  slippage: 0.0
  band: 0.0
  rebalance:
  min_hold: 0
  stop_loss:
  take_profit:
  cooldown: 20
  cash: 100000.0
optimize:
  grid:
  method: grid
  trials: 200
  constraints: []
  objective: sharpe
  min_trades: 1
  prefer: plateau
  folds: 2
jobs:
  workers:
  address:
  resume: true
compare_all_features: true
universe: false
seed: 0
