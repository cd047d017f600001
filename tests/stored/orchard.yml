Orchard-v0:
  policy: WindowPolicy
  policy_kwargs: {window: 5, net_arch: [64, 64]}
  n_timesteps: 30_000
  num_threads: 1
  n_envs: 64
  n_steps: 12
  batch_size: 192
  n_epochs: 3
  learning_rate: lin_5e-3
  gamma: 0.9
  gae_lambda: 0.7
  env_kwargs:
    opponents: {self: 48, pool: 16}
    pool: {snapshot_interval: 5000, swap_interval: 2500}
  evaluation: {freq: 10_000, episodes: 16, n_envs: 16, env_kwargs: {opponents: random}}
