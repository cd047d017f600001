"""Kaggle's Hungry Geese, from the rules to a submission. `zoo_configs/hungry_geese.yml` is its recipe."""

import sb3_ext

sb3_ext.register_game("HungryGeese-v0", "examples.hungry_geese.game:HungryGeese")
