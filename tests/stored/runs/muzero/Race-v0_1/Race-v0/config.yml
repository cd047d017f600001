!!python/object/apply:collections.OrderedDict
- - - batch_size
    - 16
  - - buffer_size
    - 500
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
  - - gradient_steps
    - 1
  - - learning_starts
    - 50
  - - n_envs
    - 4
  - - n_timesteps
    - 400
  - - policy
    - MlpPolicy
  - - policy_kwargs
    - hidden_size: 8
      latent_size: 8
      n_bins: 11
      net_arch:
      - 8
      value_limit: 2
  - - reanalyse_ratio
    - lin_1
  - - search
    - n_simulations: 4
  - - train_freq
    - 16
