# The first stage of the shipped agent for every map; microrts_maps.yml is the second. Each map's teacher is the bot that
# does best there against these four. The random maps keep the clone from learning the seven by heart.
MicroRTS-v0:
  policy: WindowPolicy
  policy_kwargs:
    window: 5
    window_planes: 42
    far_planes: [10, 14, 34, 62, 63, 64, 65, 66, 67]
    net_arch: [256, 192, 192]
    optimizer_class: SOAP
  n_timesteps: 600_000
  num_threads: 1
  n_envs: 192
  n_steps: 32
  batch_size: 512
  n_epochs: 3
  gamma: 0.999
  gae_lambda: 0.95
  per_cell_ratio: true
  warm_start:
    bot: {default: coacAI, FourBasesWorkers8x8: mayari, DoubleGame24x24: workerRushAI}
    steps: 600_000
    batch_size: 192
    learning_rate: {linear: [2e-3, 1e-4]}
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
    max_steps: 2000
    more_details: true
    strict_masks: true
    wait_ticks: 8
    opponents: [workerRushAI, lightRushAI, coacAI, mayari]
    reward_weights: {win: 1, material: 0.03}
  evaluation: {freq: -1}
