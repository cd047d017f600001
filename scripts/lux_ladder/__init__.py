"""A Lux player against a ladder of opponents on the official maps, with both sides' economies over time."""
