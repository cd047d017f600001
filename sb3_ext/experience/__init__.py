"""From an actor and an env to what a learner trains on: collectors, the ledger and the buffers."""
