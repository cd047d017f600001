#!/usr/bin/env bash
# Sets up, then runs the tests. Further arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."
scripts/setup.sh "[dev]"
# The official Lux engine is the tests' oracle. One of its dependencies does not build; the dev extra has a stand-in.
.venv/bin/python -m pip install --quiet --no-deps --constraint constraints.txt luxai-s2
export OMP_NUM_THREADS=1  # threads that wait for a busy core make small networks many times slower
unset PYTHONDONTWRITEBYTECODE  # or each of the many child processes compiles the package anew
exec .venv/bin/python -m pytest --numprocesses 2 --dist loadgroup "$@"
