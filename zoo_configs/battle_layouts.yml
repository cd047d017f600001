# sb3-ext train --algo mppo --env Battle-v0 -conf zoo_configs/battle_layouts.yml
# Every match has a layout of its own, and never a bundled one.
Battle-v0:
  policy: MlpPolicy
  policy_kwargs: {net_arch: {pi: [192, 128], vf: [96, 64]}, activation_fn: ReLU, optimizer_class: SOAP}
  n_timesteps: 5_000_000
  num_threads: 1
  n_envs: 768
  n_steps: 24
  batch_size: 2048
  n_epochs: 3
  learning_rate: lin_2e-3
  gamma: 0.95
  gae_lambda: 0.8
  ent_coef: lin_0.02
  env_kwargs:
    map: {random8x10: 1, random10x10: 3, random12x14: 1, random16x16: 1}
    opponents: {scripted: 7, random: 1}
    team_share: 0.5
    max_steps: 100
    reward_weights: {magent: 0.1, damage: 0.1, win: 1}
  evaluation: {freq: -1}
