# The default recipe for each env. docs/recipes.md explains the keys; docs/results.md has what they reach.

HexBattle-v0:
  policy: InfluencePolicy
  policy_kwargs: {n_quantiles: 4}
  n_timesteps: 1_000_000
  num_threads: 1
  n_envs: 64
  buffer_size: 50_000  # 0.7 GB
  learning_starts: 2000
  learning_rate: lin_1e-3
  batch_size: 64
  n_steps: 3
  gamma: 0.98
  train_freq: 1
  gradient_steps: 1
  target_update_interval: 4000
  exploration_fraction: 0.03
  exploration_final_eps: 0.05
  discount_per: decision
  env_kwargs:
    opponents: stupid
    max_steps: 150
    reward_weights: {lead: 1}
  evaluation: {freq: 250_000, episodes: 200, n_envs: 50}

Battle-v0:
  policy: MlpPolicy
  policy_kwargs: {net_arch: [192, 128], activation_fn: ReLU, n_quantiles: 8}
  n_timesteps: 1_000_000
  num_threads: 1
  n_envs: 192
  buffer_size: 200_000
  learning_starts: 5000
  learning_rate: lin_1e-3
  batch_size: 256
  n_steps: 3
  gamma: 0.95
  train_freq: 1
  gradient_steps: 2
  target_update_interval: 10_000
  exploration_fraction: 0.15
  exploration_final_eps: 0.03
  env_kwargs:
    opponents: {self: 1, scripted: 1}
    team_share: 0.5
    max_steps: 100
    reward_weights: {magent: 0.1, damage: 0.1, win: 1}
  evaluation: {freq: 250_000, episodes: 64, n_envs: 16, env_kwargs: {opponents: scripted}}

CartPole-v1:
  policy: MlpPolicy
  policy_kwargs: {net_arch: [256, 256], n_quantiles: 10}
  n_timesteps: 50_000
  num_threads: 1
  normalize: true
  n_envs: 8
  buffer_size: 100_000
  learning_starts: 1000
  learning_rate: lin_2.3e-3
  batch_size: 64
  n_steps: 3
  train_freq: 32
  gradient_steps: 48
  target_update_interval: 256
  exploration_fraction: 0.16
  exploration_final_eps: 0.04

Acrobot-v1:
  policy: MlpPolicy
  policy_kwargs: {net_arch: [256, 256], n_quantiles: 10}
  n_timesteps: 100_000
  num_threads: 1
  normalize: true  # on raw observations, more steps and more updates both leave the return near -82
  n_envs: 8
  buffer_size: 30_000
  learning_starts: 1000
  learning_rate: lin_3e-3
  batch_size: 128
  n_steps: 3
  gamma: 0.995
  train_freq: 4
  gradient_steps: 20
  target_update_interval: 125
  exploration_fraction: 0.12
  exploration_final_eps: 0.15

default:
  policy: MlpPolicy
  policy_kwargs: {net_arch: [128, 128], n_quantiles: 25}
  n_timesteps: 100_000
  n_envs: 8
  buffer_size: 100_000
  learning_starts: 1000
  learning_rate: 1e-3
  batch_size: 128
  train_freq: 4
  gradient_steps: 4
  target_update_interval: 500
  exploration_fraction: 0.2
  exploration_final_eps: 0.05
