"""Games that others played: their file format, and reading them as lessons for a policy."""
