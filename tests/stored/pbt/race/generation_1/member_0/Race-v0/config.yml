!!python/object/apply:collections.OrderedDict
- - - batch_size
    - 16
  - - env_kwargs
    - {}
  - - evaluation
    - env_kwargs:
        opponents: random
      episodes: 4
  - - learning_rate
    - lin_0.0001
  - - n_envs
    - 4
  - - n_epochs
    - 1
  - - n_steps
    - 8
  - - n_timesteps
    - 128
  - - policy
    - MlpPolicy
  - - policy_kwargs
    - net_arch:
      - 8
