# The default recipe for each env. docs/recipes.md explains the keys; docs/results.md has what they reach.

Battle-v0:
  policy: MlpPolicy
  policy_kwargs: {net_arch: [192], latent_size: 96, hidden_size: 128, n_bins: 21, value_limit: 5}
  n_timesteps: 2_200_000
  num_threads: 1
  n_envs: 384
  buffer_size: 100_000
  learning_starts: 5000
  learning_rate: lin_2e-3
  batch_size: 256
  train_freq: 4
  gradient_steps: 10
  gamma: 0.95
  n_steps: 4
  unroll_steps: 2
  reanalyse_ratio: 0.25
  search: {n_simulations: 16, considered: 8, min_spread: 0.1}
  env_kwargs:
    opponents: {scripted: 11, random: 4, self: 1}
    team_share: 0.5
    max_steps: 100
    reward_weights: {magent: 0.1, damage: 0.1, win: 1}
  evaluation: {freq: -1, episodes: 96, n_envs: 96, env_kwargs: {opponents: scripted}}

CartPole-v1:
  policy: MlpPolicy
  policy_kwargs: {net_arch: [64], latent_size: 32, hidden_size: 64, value_limit: 100}
  n_timesteps: 99_000
  num_threads: 1
  normalize: {norm_reward: false}
  n_envs: 32
  buffer_size: 6000  # the policy improves about once for each turn of the buffer
  learning_rate: lin_3e-3
  train_freq: 4
  gradient_steps: 5
  gamma: 0.99
  n_steps: 20
  unroll_steps: 4
  reanalyse_ratio: 2
  search: {n_simulations: 8, min_spread: 10, temperature: 2}

# Acrobot has no recipe: under that of CartPole, MuZero never finds the goal.
default:
  policy: MlpPolicy
  n_timesteps: 100_000
  n_envs: 32
  train_freq: 4
