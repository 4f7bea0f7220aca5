#!/bin/sh
# Runs every fuzz target in turn, each for PADDOCK_TEST_FUZZ (default 10m), or only those below the directories given.
# Go saves an input that fails in the package's testdata/fuzz, where it is a seed from then on.
set -eu

cd "$(dirname "$0")/.."
targets=$(git grep --untracked -E '^func Fuzz\w*\(' -- "$@" | sed -nE 's|^(.*)/[^/]*_test\.go:func (\w+).*|./\1:\2|p')
if [ -z "$targets" ]; then
  echo "there is no fuzz target in: $*" >&2
  exit 1
fi

failed=
for target in $targets; do
  echo "fuzzing $target"
  # By default Go spends up to a minute shrinking each input that reaches new code.
  go test "${target%:*}" -run '^$' -fuzz "^${target#*:}\$" -fuzztime "${PADDOCK_TEST_FUZZ:-10m}" -fuzzminimizetime 100x || failed="$failed $target"
done
if [ -n "$failed" ]; then
  echo "failed:$failed" >&2
  exit 1
fi
