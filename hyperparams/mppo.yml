# The default recipe for each env. docs/recipes.md explains the keys; docs/results.md has what they reach.

LuxS2-v0: &lux
  policy: WindowPolicy
  policy_kwargs:
    window_planes: 11  # the terrain; the other planes describe only the cell's own robot or factory
    net_arch: [128, 128]
  n_timesteps: 300_000
  num_threads: 1
  n_envs: 32
  n_steps: 32
  batch_size: 64
  n_epochs: 1  # a fresh step costs less than a second pass
  learning_rate: lin_1.2e-3
  gamma: 0.99
  gae_lambda: 0.8
  ent_coef: 0.04
  unit_credit: {share: 0.7, gamma: 0.96, gae_lambda: 0.8}
  env_kwargs:
    opponents: self
    reward_weights:
      {ice: 0.0005, water: 0.004, lichen: 0.0001, heavies_built: 0.3, heavies_lost: -0.3, factory_lost: -0.5}
    unit_reward_weights:
      ice_uncovered: 0.005
      ice: 0.002
      ice_delivered: 0.002
      rubble_cleared: 0.001
      tiles_cleared: 0.02
      heavies_built: 0.5
      heavies_lost: -0.5
      lights_lost: -0.05
      factory_lost: -1
  evaluation:  # reward against oneself cannot choose a best model
    freq: 150_000
    episodes: 8
    n_envs: 8
    deterministic: false
    env_kwargs: {opponents: scripted}

LuxS2Small-v0: &other_lux_sizes
  <<: *lux
  n_timesteps: 500_000

LuxS2Large-v0: *other_lux_sizes

LuxS2Jobs-v0:  # not tuned; the shipped agent comes from the recipe in mars.yml
  policy: UnitPolicy
  n_timesteps: 1_000_000
  num_threads: 1
  n_envs: 32
  n_steps: 128
  batch_size: 512
  n_epochs: 1
  learning_rate: lin_3e-4
  gamma: 0.999
  ent_coef: 0
  unit_credit: {share: 0.7, gamma: 0.99, gae_lambda: 0.9}
  env_kwargs: {opponents: self, stagger: 1000}
  evaluation: {freq: 500_000, episodes: 16, n_envs: 16, env_kwargs: {opponents: foreman}}

MicroRTS8x8-v0: &microrts
  policy: WindowPolicy
  policy_kwargs: {window: 5, window_planes: 35, net_arch: [256, 160]}
  n_timesteps: 1_200_000
  num_threads: 1
  n_envs: 96
  n_steps: 48
  batch_size: 384
  n_epochs: 3
  warm_start: {bot: mayari, steps: 200_000, batch_size: 96, learning_rate: {linear: [2e-3, 2e-4]}}  # 80,000 were too few
  learning_rate: {linear: [4.5e-4, 5e-5]}
  gamma: 0.999
  gae_lambda: 0.93
  ent_coef: 0.001
  per_cell_ratio: true
  env_kwargs:
    details: true  # short runs on the 27 planes of the paper alone hardly ever beat coacAI
    opponents: {coacAI: 68, workerRushAI: 22, lightRushAI: 3, randomBiasedAI: 3}
    reward_weights: {win: 1, material: 0.05}
  evaluation: {freq: -1, episodes: 96, n_envs: 96, deterministic: false}  # the log's win rates are against the same bots

MicroRTS-v0:  # not tuned; zoo_configs/microrts_paper.yml has the paper's recipe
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
  env_kwargs:
    opponents: stupid  # never tactician, which is kept for evaluation
    max_steps: 150
    reward_weights: {lead: 1}
  evaluation: {freq: 500_000, episodes: 200, n_envs: 50}

Battle-v0:
  policy: MlpPolicy
  policy_kwargs: {net_arch: [192, 128], activation_fn: ReLU}
  n_timesteps: 2_000_000
  num_threads: 1
  n_envs: 192
  n_steps: 24
  batch_size: 512
  n_epochs: 3
  learning_rate: lin_1e-3
  gamma: 0.95
  gae_lambda: 0.8
  ent_coef: lin_0.02
  env_kwargs:
    opponents: {scripted: 11, random: 4, self: 1}
    team_share: 0.5
    max_steps: 100
    reward_weights: {magent: 0.1, damage: 0.1, win: 1}
  evaluation: {freq: 250_000, episodes: 64, n_envs: 16, env_kwargs: {opponents: scripted}}

CartPole-v1:
  policy: MlpPolicy
  n_timesteps: 100_000
  num_threads: 1
  n_envs: 16
  n_steps: 32
  batch_size: 256
  n_epochs: 8
  learning_rate: lin_2e-3
  gamma: 0.98
  gae_lambda: 0.8

Acrobot-v1:
  policy: MlpPolicy
  n_timesteps: 1_000_000
  num_threads: 1
  normalize: true
  n_envs: 32
  n_steps: 128
  batch_size: 256
  n_epochs: 4
  learning_rate: lin_1.5e-3
  gae_lambda: 0.94

default:
  policy: MlpPolicy
  n_timesteps: 100_000
  n_envs: 8
  n_steps: 128
  batch_size: 128
