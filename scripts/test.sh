#!/usr/bin/env bash
# Sets up, then runs the tests. Further arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."
scripts/setup.sh "[dev]"
# The official Lux engine and Kaggle's runner are the tests' oracles. The dev extra has what those tests need of theirs.
.venv/bin/python -m pip install --quiet --no-deps --constraint constraints.txt luxai-s2 kaggle-environments
export OMP_NUM_THREADS=1  # threads that wait for a busy core make small networks many times slower
unset PYTHONDONTWRITEBYTECODE  # or each of the many child processes compiles the package anew
# Reordered, the first tests of both workers would be on Lux, and both would compile it.
exec .venv/bin/python -m pytest --numprocesses 2 --dist loadgroup --no-loadscope-reorder "$@"
