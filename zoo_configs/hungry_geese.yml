# sb3-ext train --algo mppo --env HungryGeese-v0 --gym-packages examples.hungry_geese -conf zoo_configs/hungry_geese.yml
HungryGeese-v0:
  policy: MlpPolicy
  policy_kwargs: {net_arch: [128, 64], activation_fn: ReLU}
  n_timesteps: 3_000_000
  num_threads: 1
  n_envs: 256
  n_steps: 32
  batch_size: 512
  n_epochs: 2
  learning_rate: lin_1e-3
  gamma: 0.97
  gae_lambda: 0.8
  ent_coef: lin_0.02
  env_kwargs:
    opponents: {greedy: 128, self: 128}
  evaluation: {freq: 500_000, episodes: 128, n_envs: 128, env_kwargs: {opponents: greedy}}
