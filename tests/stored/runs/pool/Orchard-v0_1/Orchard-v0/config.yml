!!python/object/apply:collections.OrderedDict
- - - batch_size
    - 16
  - - callback
    - tests.stored.users_code.StopHalfWay
  - - env_kwargs
    - opponents:
        pool: 2
        self: 2
      pool:
        snapshot_interval: 80
        swap_interval: 40
  - - evaluation
    - env_kwargs:
        opponents: random
      episodes: 2
      freq: 160
  - - learning_rate
    - lin_1e-2
  - - n_envs
    - 4
  - - n_epochs
    - 1
  - - n_steps
    - 8
  - - n_timesteps
    - 400
  - - normalize
    - true
  - - policy
    - WindowPolicy
  - - policy_kwargs
    - net_arch:
      - 8
      window: 3
