!!python/object/apply:collections.OrderedDict
- - - champion
    - true
  - - delta_std
    - 0.2
  - - env_kwargs
    - opponents:
        self: 16
        rusher: 1
        denier: 1
        raider: 1
        tycoon: 1
      reward_weights:
        win: 0.25
        lichen_share: 1
  - - evaluation
    - freq: -1
  - - learning_rate
    - linear:
      - 0.6
      - 0.2
  - - n_averaged
    - 3
  - - n_delta
    - 160
  - - n_envs
    - 16
  - - n_jobs
    - -1
  - - n_timesteps
    - 7000000
  - - num_threads
    - 1
  - - policy
    - UnitPolicy
  - - policy_kwargs
    - net_arch: []
