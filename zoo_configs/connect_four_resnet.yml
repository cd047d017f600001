# sb3-ext train --algo mppo --env Connect4-v0 -conf zoo_configs/connect_four_resnet.yml
Connect4-v0:
  policy: ResNetPolicy
  policy_kwargs: {channels: 16, blocks: 2, head_channels: 4, head_width: 64, points_at: columns}
  n_timesteps: 330_000
  num_threads: 1
  n_envs: 128
  n_steps: 16
  batch_size: 256
  n_epochs: 3
  learning_rate: lin_3e-3
  gamma: 0.95
  gae_lambda: 0.8
  ent_coef: lin_0.06
  env_kwargs:
    opponents: {self: 96, pool: 32}
    pool: {snapshot_interval: 100_000, swap_interval: 2000}
  evaluation: {freq: -1}
