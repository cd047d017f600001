# Our strongest hex agent. It never meets tactician, which is kept for evaluation.
HexBattle-v0:
  policy: InfluencePolicy
  policy_kwargs: {width: 96, blocks: 2, hex_width: 32, optimizer_class: SOAP}
  n_timesteps: 14_000_000
  num_threads: 1
  n_envs: 512
  n_steps: 32
  batch_size: 768
  n_epochs: 1
  learning_rate: lin_2e-3
  gamma: 0.995
  gae_lambda: 0.75
  ent_coef: lin_0.01
  discount_per: decision
  env_kwargs:
    opponents: {self: 400, pool: 56, stupid: 56}
    pool: {snapshot_interval: 400_000, active: 1}
    max_steps: 80
    reward_weights: {lead: 1, vcmi: 0.004}
    # These make `vcmi` -1 for each action. Without that cost, two careful players wait for each other for ever.
    step_reward_fixed: -1
    step_reward_mult: 0
    term_reward_mult: 0
    reward_clip_tanh_army_frac: 0
    reward_army_value_ref: 0
  evaluation: {freq: 2_000_000, episodes: 400, n_envs: 200, env_kwargs: {opponents: hexbattle}}
