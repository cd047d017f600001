# sb3-ext train --algo mppo --env ConnectFour-v0 --gym-packages examples.connect_four -conf zoo_configs/connect_four.yml
ConnectFour-v0: &flat
  policy: MlpPolicy
  policy_kwargs: {net_arch: [256, 128], activation_fn: ReLU}
  n_timesteps: 600_000
  num_threads: 1
  n_envs: 64
  n_steps: 32
  batch_size: 256
  n_epochs: 4
  learning_rate: lin_1.5e-3
  gamma: 0.95
  gae_lambda: 0.9
  ent_coef: lin_0.04
  env_kwargs:
    opponents: {self: 32, pool: 32}
    pool: {snapshot_interval: 160_000, swap_interval: 2000}  # few, so the untrained one keeps play varied
  evaluation: {freq: 100_000, episodes: 32, n_envs: 16, deterministic: false, env_kwargs: {opponents: random}}

# OpenSpiel's connect four, on which connect_four_resnet.yml is the stronger recipe.
Connect4-v0: *flat
