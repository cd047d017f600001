!!python/object/apply:collections.OrderedDict
- - - batch_size
    - 1024
  - - ent_coef
    - 0
  - - env_kwargs
    - map:
        basesWorkers8x8A: 4
        FourBasesWorkers8x8: 3
        NoWhereToRun9x8: 3
        basesWorkers16x16A: 3
        TwoBasesBarracks16x16: 2
        DoubleGame24x24: 2
        BWDistantResources32x32: 2
        random8x8: 2
        random10x10: 2
        random12x12: 3
        random16x16: 1
        random24x24: 1
      map_sampling: hardest
      max_steps: 3000
      opponents:
        workerRushAI: 3
        lightRushAI: 2
        coacAI: 4
        mayari: 4
      reward_weights:
        win: 1
        material:
          linear:
          - 0.03
          - 0.01
      more_details: true
      strict_masks: true
      wait_ticks: 8
  - - evaluation
    - freq: -1
  - - gae_lambda
    - 0.95
  - - gamma
    - 0.999
  - - learning_rate
    - linear:
      - 0.0003
      - 1.0e-05
  - - n_envs
    - 192
  - - n_epochs
    - 2
  - - n_steps
    - 48
  - - n_timesteps
    - 4000000
  - - num_threads
    - 1
  - - per_cell_ratio
    - true
  - - policy
    - WindowPolicy
  - - teacher
    - kl_coef:
        linear:
        - 0.02
        - 0.005
