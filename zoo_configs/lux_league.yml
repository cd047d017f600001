# The shipped agent. It clones `planner` for 750,000 steps. PPO then plays itself, its past selves and `scripted`:
# on dense rewards until 80% of the run, and from 90% on the win and the lichen lead, with some credit left to units.
# The PPO stage is short on purpose. In one twice as long, factories water too early, and lichen falls by a third.
LuxS2-v0:
  policy: WindowPolicy
  policy_kwargs: {window: 3, window_planes: 11, net_arch: [192, 160, 128]}
  n_timesteps: 1_200_000
  num_threads: 1
  n_envs: 48
  n_steps: 64
  batch_size: 384
  n_epochs: 1
  warm_start: {bot: planner, steps: 750_000, batch_size: 32, learning_rate: {linear: [2e-3, 5e-5]}}
  learning_rate: {phases: [{value: 8e-5, until: 0.7}, {value: 0, from: 1}]}
  gamma: {phases: [{value: 0.998, until: 0.8}, {value: 0.999, from: 0.9}]}
  gae_lambda: 0.95
  ent_coef: 0
  vf_coef: 0.25
  unit_credit:
    share: {phases: [{value: 0.65, until: 0.8}, {value: 0.5, from: 0.9}]}
    gamma: 0.98
    gae_lambda: 0.85
  env_kwargs:
    opponents: {self: 16, pool: 8, scripted: 24}
    pool: {snapshot_interval: 100_000, window: 4, swap_interval: 50_000, active: 1, sampling: hardest}
    stagger: 1000
    reward_weights:
      lichen_lead: {phases: [{value: 1e-5, until: 0.8}, {value: 2e-5, from: 0.9}]}
      win: {phases: [{value: 0.3, until: 0.8}, {value: 0.6, from: 0.9}]}
      water: {phases: [{value: 1e-4, until: 0.8}, &fade {value: 0, from: 0.9}]}
      power: {phases: [{value: 1e-6, until: 0.8}, *fade]}
      heavies_built: {phases: [{value: 0.15, until: 0.8}, *fade]}
      heavies_lost: {phases: [{value: -0.15, until: 0.8}, *fade]}
      heavies_killed: {phases: [{value: 0.15, until: 0.8}, *fade]}
      factory_lost: {phases: [{value: -0.3, until: 0.8}, *fade]}
    unit_reward_weights:
      ice: 0.002
      ice_delivered: 0.002
      ice_uncovered: 0.002
      ore: 0.003
      ore_delivered: 0.004
      ore_uncovered: 0.004
      rubble_cleared: 0.001
      tiles_cleared: 0.1
      lichen_destroyed: 0.001
      lights_built: 0.1
      heavies_built: 1
      lights_killed: 0.2
      heavies_killed: 4
      lights_lost: -0.2
      heavies_lost: -3
      factory_lost: -1
  evaluation: {freq: 400_000, episodes: 16, n_envs: 16, deterministic: false, env_kwargs: {opponents: scripted}}
