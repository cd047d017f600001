# The default recipe for each env. docs/search.md explains the keys; docs/results.md has what they reach.

Connect4-v0:
  policy: MlpPolicy
  policy_kwargs: {net_arch: [256, 256], activation_fn: ReLU}
  n_timesteps: 1_000_000
  num_threads: 1
  n_envs: 1024
  buffer_size: 100_000
  learning_starts: 5000
  learning_rate: lin_2e-3
  batch_size: 256
  train_freq: 1
  gradient_steps: 16
  n_steps: 4
  search: {n_simulations: 24, considered: 4, min_spread: 0.5}
  evaluation: {freq: -1, episodes: 64, n_envs: 32, env_kwargs: {opponents: mcts-100}}

default:
  policy: MlpPolicy
  policy_kwargs: {net_arch: [256, 256], activation_fn: ReLU}
  n_timesteps: 100_000
  n_envs: 128
  train_freq: 2
  gradient_steps: 4
