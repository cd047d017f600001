# The default recipe for each env. docs/mars.md explains the keys; docs/results.md has what they reach.

# The shipped agent. It starts as `foreman`, whose scores are the policy's priors, and learns a correction to each of its
# weights. Four fifths of the directions are tried against their own opposite, and the rest against a league of styles.
LuxS2Jobs-v0:
  policy: UnitPolicy
  policy_kwargs: {net_arch: []}
  n_timesteps: 7_000_000
  num_threads: 1
  n_envs: 16
  n_jobs: -1
  n_delta: 160
  delta_std: 0.2
  learning_rate: {linear: [0.6, 0.2]}
  n_averaged: 3
  champion: true
  env_kwargs:
    opponents: {self: 16, rusher: 1, denier: 1, raider: 1, tycoon: 1}
    reward_weights: {win: 0.25, lichen_share: 1}
  evaluation: {freq: -1}

CartPole-v1:
  policy: MlpPolicy
  policy_kwargs: {net_arch: []}
  n_timesteps: 100_000
  num_threads: 1
  normalize: {norm_reward: false}
  n_envs: 8
  n_delta: 8
  learning_rate: 0.1
  delta_std: 0.1

default:
  policy: MlpPolicy
  policy_kwargs: {net_arch: []}
  n_timesteps: 1_000_000
  n_envs: 32
  n_delta: 32
  learning_rate: lin_0.1
  delta_std: 0.1
