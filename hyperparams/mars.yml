# The default recipe for each env. docs/mars.md explains the keys; docs/results.md has what they reach.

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
