"""A `Run`: one resolved recipe and one locked folder. Training, resuming, Optuna, PBT and sweeps each start one."""
