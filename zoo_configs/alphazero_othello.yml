# sb3-ext train --algo alphazero --env Othello-v0 --gym-packages examples.openspiel_games -conf zoo_configs/alphazero_othello.yml
Othello-v0:
  policy: ResNetPolicy
  policy_kwargs:
    channels: 32
    blocks: 2
    head_channels: 4
    head_width: 64
    points_at: tiles
    mixed_precision: true
    optimizer_class: SOAP
  n_timesteps: 900_000
  num_threads: 1
  n_envs: 512
  buffer_size: 60_000
  learning_starts: 10_000
  learning_rate: {phases: [{value: 2e-3, until: 0.3}, {value: 3e-5, from: 1}]}
  batch_size: 384
  train_freq: 1
  gradient_steps: 2
  n_steps: 10
  search: {n_simulations: 12, considered: 4, min_spread: 0.5}
  play_search: {considered: 8, prior_temperature: 2}
  env_kwargs:
    opponents: self
    stagger: 60  # all games are equally long, so they would otherwise pass through each stage together
  evaluation: {freq: -1}
