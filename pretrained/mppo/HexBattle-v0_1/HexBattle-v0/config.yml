!!python/object/apply:collections.OrderedDict
- - - batch_size
    - 192
  - - discount_per
    - decision
  - - ent_coef
    - lin_0.01
  - - env_kwargs
    - max_steps: 150
      opponents: stupid
      reward_weights:
        lead: 1
  - - evaluation
    - episodes: 200
      freq: 500000
      n_envs: 50
  - - gae_lambda
    - 0.7
  - - gamma
    - 0.99
  - - learning_rate
    - lin_1.5e-3
  - - n_envs
    - 128
  - - n_epochs
    - 1
  - - n_steps
    - 24
  - - n_timesteps
    - 3000000
  - - num_threads
    - 1
  - - policy
    - InfluencePolicy
