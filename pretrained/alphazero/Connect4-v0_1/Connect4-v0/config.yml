!!python/object/apply:collections.OrderedDict
- - - batch_size
    - 512
  - - buffer_size
    - 100000
  - - env_kwargs
    - {}
  - - evaluation
    - freq: -1
      episodes: 64
      n_envs: 32
      env_kwargs:
        opponents: mcts-100
  - - gamma
    - 0.99
  - - gradient_steps
    - 4
  - - learning_rate
    - phases:
      - value: 0.002
        until: 0.3
      - value: 3.0e-05
        from: 1
  - - learning_starts
    - 5000
  - - n_envs
    - 1024
  - - n_steps
    - 2
  - - n_timesteps
    - 2200000
  - - num_threads
    - 1
  - - play_search
    - considered: 7
      min_spread: 1
      prior_temperature: 3
  - - policy
    - ResNetPolicy
  - - policy_kwargs
    - channels: 32
      blocks: 3
      head_channels: 4
      head_width: 128
      points_at: columns
      mixed_precision: true
      optimizer_class: SOAP
  - - search
    - n_simulations: 16
      considered: 4
      min_spread: 0.5
      temperature: 2
  - - train_freq
    - 1
