!!python/object/apply:collections.OrderedDict
- - - batch_size
    - 2048
  - - ent_coef
    - lin_0.02
  - - env_kwargs
    - map:
        random8x10: 1
        random10x10: 3
        random12x14: 1
        random16x16: 1
      opponents:
        scripted: 7
        random: 1
      team_share: 0.5
      max_steps: 100
      reward_weights:
        magent: 0.1
        damage: 0.1
        win: 1
  - - evaluation
    - freq: -1
  - - gae_lambda
    - 0.8
  - - gamma
    - 0.95
  - - learning_rate
    - lin_2e-3
  - - n_envs
    - 768
  - - n_epochs
    - 3
  - - n_steps
    - 24
  - - n_timesteps
    - 5000000
  - - num_threads
    - 1
  - - policy
    - MlpPolicy
  - - policy_kwargs
    - net_arch:
        pi:
        - 192
        - 128
        vf:
        - 96
        - 64
      activation_fn: ReLU
      optimizer_class: SOAP
