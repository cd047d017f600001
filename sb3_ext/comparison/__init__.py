"""Whether one recipe is better than another, from the folders of their runs."""
