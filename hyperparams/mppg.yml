# The default recipe for each env. docs/recipes.md explains the keys; docs/results.md has what they reach.

LuxS2-v0: &lux
  policy: WindowPolicy
  policy_kwargs: {window: 5, window_planes: 11, net_arch: [128, 128]}
  n_timesteps: 500_000
  num_threads: 1
  n_envs: 32
  n_steps: 32
  learning_rate: lin_1.2e-3
  ent_coef: {linear: [0.04, 0.01]}
  unit_credit: {share: 0.7, gamma: 0.96, gae_lambda: 0.8}
  batch_size: 64
  gae_lambda: 0.8
  value_batch_size: 128
  n_aux_epochs: 1  # the paper's six cost more than fresh steps do
  aux_batch_size: 256
  clone_coef: 8  # without this and the falling ent_coef, a fifth fewer games reach the last turn
  evaluation: {freq: 125_000, episodes: 8, n_envs: 8, deterministic: false, env_kwargs: {opponents: scripted}}

LuxS2Small-v0: *lux

LuxS2Large-v0: *lux

MicroRTS8x8-v0: &microrts  # that of mppo, not tuned further
  policy: WindowPolicy
  policy_kwargs: {window: 5, window_planes: 35, net_arch: [256, 160]}
  n_timesteps: 1_200_000
  num_threads: 1
  n_envs: 96
  n_steps: 48
  batch_size: 384
  n_epochs: 3
  warm_start: {bot: mayari, steps: 200_000, batch_size: 96, learning_rate: {linear: [2e-3, 2e-4]}}
  learning_rate: {linear: [4.5e-4, 5e-5]}
  gamma: 0.999
  gae_lambda: 0.93
  ent_coef: 0.001
  per_cell_ratio: true
  n_policy_iterations: 16
  n_aux_epochs: 2
  env_kwargs:
    details: true
    opponents: {coacAI: 68, workerRushAI: 22, lightRushAI: 3, randomBiasedAI: 3}
    reward_weights: {win: 1, material: 0.05}
  evaluation: {freq: -1, episodes: 96, n_envs: 96, deterministic: false}

MicroRTS-v0:
  <<: *microrts
  n_timesteps: 5_000_000
  warm_start: {bot: coacAI, steps: 1_000_000, batch_size: 96, learning_rate: {linear: [2e-3, 2e-4]}}

HexBattle-v0:
  policy: InfluencePolicy
  n_timesteps: 3_000_000
  num_threads: 1
  n_envs: 128
  n_steps: 24
  batch_size: 192
  n_epochs: 1
  learning_rate: lin_1.5e-3
  gamma: 0.99
  gae_lambda: 0.7
  ent_coef: lin_0.01
  discount_per: decision
  n_policy_iterations: 8
  n_aux_epochs: 1
  env_kwargs:
    opponents: stupid  # never tactician, which is kept for evaluation
    max_steps: 150
    reward_weights: {lead: 1}
  evaluation: {freq: 500_000, episodes: 200, n_envs: 50}

CartPole-v1:
  policy: MlpPolicy
  n_timesteps: 100_000
  num_threads: 1
  n_envs: 16
  n_steps: 32
  learning_rate: lin_2e-3
  gamma: 0.98
  batch_size: 128
  gae_lambda: 0.8
  n_epochs: 2
  n_value_epochs: 2
  n_aux_epochs: 2
  aux_batch_size: 512
  normalize: {norm_obs: false}  # the auxiliary phase weighs the value's error against a KL, so its scale matters

Acrobot-v1:
  policy: MlpPolicy
  n_timesteps: 1_000_000
  num_threads: 1
  normalize: true
  n_envs: 32
  n_steps: 128
  learning_rate: lin_6e-3  # with the lower rate and gamma of mppo, the return stays near -76
  gamma: 0.995
  batch_size: 512
  gae_lambda: 0.94
  n_epochs: 4
  n_value_epochs: 2
  n_aux_epochs: 2
  aux_batch_size: 1024

default:
  policy: MlpPolicy
  n_timesteps: 100_000
  n_envs: 8
  n_steps: 128
  batch_size: 128
