# sb3-ext train --algo mppo --env Pig-v0 --gym-packages examples.openspiel_games -conf zoo_configs/openspiel.yml
Pig-v0:
  policy: MlpPolicy
  policy_kwargs: {net_arch: [64], activation_fn: ReLU}
  n_timesteps: 300_000
  num_threads: 1
  n_envs: 192
  n_steps: 64
  batch_size: 512
  n_epochs: 3
  learning_rate: lin_3e-3
  gamma: 0.995
  gae_lambda: 0.95
  env_kwargs:
    opponents: self
  evaluation: {freq: -1}

# The last life costs all the points. With a low gamma, a point now still outweighs that, so cards do get played.
Hanabi-v0:
  policy: MlpPolicy
  policy_kwargs: {net_arch: [128, 128], activation_fn: ReLU, optimizer_class: SOAP}
  n_timesteps: 4_500_000
  num_threads: 1
  n_envs: 256
  n_steps: 32
  batch_size: 2048
  n_epochs: 2
  learning_rate: lin_4e-3
  gamma: 0.92
  gae_lambda: 0.7
  ent_coef: lin_0.01
  env_kwargs:
    opponents: self
  evaluation: {freq: -1}
