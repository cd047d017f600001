"""Games from outside the package. Name one with `--gym-packages`, from the repository's root."""
