!!python/object/apply:collections.OrderedDict
- - - batch_size
    - 16
  - - callback
    - tests.stored.users_code.StopHalfWay
  - - env_kwargs
    - {}
  - - evaluation
    - env_kwargs:
        opponents: random
      episodes: 2
      freq: 160
  - - learning_rate
    - lin_1e-2
  - - n_aux_epochs
    - 1
  - - n_envs
    - 4
  - - n_epochs
    - 1
  - - n_policy_iterations
    - 4
  - - n_steps
    - 8
  - - n_timesteps
    - 400
  - - policy
    - MlpPolicy
  - - policy_kwargs
    - net_arch:
      - 8
