# The second stage of the shipped agent for every map. Start it with -i from the clone of microrts_maps_clone.yml.
# The reward for material falls, since at its first weight a side that is ahead gains more by gathering than by winning.
MicroRTS-v0:
  policy: WindowPolicy
  n_timesteps: 4_000_000
  num_threads: 1
  n_envs: 192
  n_steps: 48
  batch_size: 1024
  n_epochs: 2
  learning_rate: {linear: [3e-4, 1e-5]}
  gamma: 0.999
  gae_lambda: 0.95
  ent_coef: 0
  per_cell_ratio: true
  teacher: {kl_coef: {linear: [0.02, 0.005]}}
  env_kwargs:
    map:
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
    opponents: {workerRushAI: 3, lightRushAI: 2, coacAI: 4, mayari: 4}
    reward_weights: {win: 1, material: {linear: [0.03, 0.01]}}
  evaluation: {freq: -1}
