!!python/object/apply:collections.OrderedDict
- - - batch_size
    - 768
  - - discount_per
    - decision
  - - ent_coef
    - lin_0.01
  - - env_kwargs
    - opponents:
        self: 400
        pool: 56
        stupid: 56
      pool:
        snapshot_interval: 400000
        active: 1
      max_steps: 80
      reward_weights:
        lead: 1
        vcmi: 0.004
      step_reward_fixed: -1
      step_reward_mult: 0
      term_reward_mult: 0
      reward_clip_tanh_army_frac: 0
      reward_army_value_ref: 0
  - - evaluation
    - freq: 2000000
      episodes: 400
      n_envs: 200
      env_kwargs:
        opponents: hexbattle
  - - gae_lambda
    - 0.75
  - - gamma
    - 0.995
  - - learning_rate
    - lin_2e-3
  - - n_envs
    - 512
  - - n_epochs
    - 1
  - - n_steps
    - 32
  - - n_timesteps
    - 14000000
  - - num_threads
    - 1
  - - policy
    - InfluencePolicy
  - - policy_kwargs
    - width: 96
      blocks: 2
      hex_width: 32
      optimizer_class: SOAP
