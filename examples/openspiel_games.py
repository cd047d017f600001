"""Othello, a game for three and a co-operative one, from OpenSpiel. Their recipes are in zoo_configs/."""

import sb3_ext

sb3_ext.register_openspiel("Othello-v0", "othello")
sb3_ext.register_openspiel("Pig-v0", "pig(players=3)")
sb3_ext.register_openspiel("Hanabi-v0", "hanabi(players=2)")
