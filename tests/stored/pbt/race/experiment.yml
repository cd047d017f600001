format_version: 1
run_id: 3732e0a1f261
settings:
  algo: mppo
  env: Race-v0
  interval: 64
  mutations:
    learning_rate:
      log:
      - 0.0001
      - 0.01
  name: race
  scheduler: pbt
  population: 2
  quantile: 0.25
  fitness: null
  seed: 0
  conf: null
  recipe:
    batch_size: 16
    env_kwargs: {}
    n_envs: 4
    n_steps: 8
    n_timesteps: 128
    policy: MlpPolicy
    policy_kwargs:
      net_arch:
      - 8
    n_epochs: 1
    learning_rate: lin_1e-2
    evaluation:
      episodes: 4
      env_kwargs:
        opponents: random
  gym_packages:
  - tests.stored.users_code
  - tests.stored.orchard
  resources:
    cpu: 1.0
