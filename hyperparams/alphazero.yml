# The default recipe for each env. docs/search.md explains the keys; docs/results.md has what they reach.

# The temperature spreads play over positions that good players avoid, and short returns keep its slips out of the values.
Connect4-v0:
  policy: ResNetPolicy
  policy_kwargs:
    channels: 32
    blocks: 3
    head_channels: 4
    head_width: 128
    points_at: columns
    mixed_precision: true
    optimizer_class: SOAP
  n_timesteps: 2_200_000
  num_threads: 1
  n_envs: 1024
  buffer_size: 100_000
  learning_starts: 5000
  learning_rate: {phases: [{value: 2e-3, until: 0.3}, {value: 3e-5, from: 1}]}
  batch_size: 512
  train_freq: 1
  gradient_steps: 4
  gamma: 0.99
  n_steps: 2
  search: {n_simulations: 16, considered: 4, min_spread: 0.5, temperature: 2}
  # Hundreds of simulations can afford to try the moves that the policy doubts, which is where it errs.
  play_search: {considered: 7, min_spread: 1, prior_temperature: 3}
  evaluation: {freq: -1, episodes: 64, n_envs: 32, env_kwargs: {opponents: mcts-100}}

default:
  policy: MlpPolicy
  policy_kwargs: {net_arch: [256, 256], activation_fn: ReLU}
  n_timesteps: 100_000
  n_envs: 128
  train_freq: 2
  gradient_steps: 4
