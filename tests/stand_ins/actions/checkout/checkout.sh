#!/usr/bin/env bash
# The git commands of actions/checkout v6, in its order, in the current folder. Its inputs are
# $INPUT_REF, $INPUT_LFS, $INPUT_SUBMODULES, $INPUT_SPARSE, $INPUT_FILTER and $INPUT_DEPTH.
set -euo pipefail
depth=${INPUT_DEPTH:-1} filter=${INPUT_FILTER:-${INPUT_SPARSE:+blob:none}}
[ "${INPUT_LFS:-}" = true ] || export GIT_LFS_SKIP_SMUDGE=1

git init --quiet .
git remote add origin "$ORIGIN"
git config --local gc.auto 0
# The token is kept outside the checkout, and applies only to the git folders that include it.
[ -z "${CREDENTIALS:-}" ] || git config --local "includeIf.gitdir:$PWD/.git.path" "$CREDENTIALS"
[ "${INPUT_LFS:-}" != true ] || git lfs install --local

if [ "$depth" = 0 ]; then
    wanted=(origin '+refs/heads/*:refs/remotes/origin/*' "$INPUT_REF")
else
    wanted=(--depth="$depth" origin "$INPUT_REF")
fi
git -c protocol.version=2 fetch --quiet --no-tags --prune --no-recurse-submodules \
    ${filter:+--filter="$filter"} "${wanted[@]}"

if [ -n "${INPUT_SPARSE:-}" ]; then
    read -ra folders <<< "$INPUT_SPARSE"
    git sparse-checkout set "${folders[@]}"
else
    [ "${INPUT_LFS:-}" != true ] || git lfs fetch origin "$INPUT_REF"
    git sparse-checkout disable
    git config --local --unset-all extensions.worktreeConfig || true
fi
git checkout --quiet --force "$INPUT_REF"

if [ "${INPUT_SUBMODULES:-false}" != false ]; then
    options=()
    [ "$INPUT_SUBMODULES" != recursive ] || options+=(--recursive)
    git submodule sync "${options[@]}"
    limit=()
    [ "$depth" = 0 ] || limit=(--depth="$depth")
    git ${CREDENTIALS:+-c include.path="$CREDENTIALS"} -c protocol.version=2 \
        submodule update --init --force "${limit[@]}" "${options[@]}"
    # shellcheck disable=SC2016
    [ -z "${CREDENTIALS:-}" ] || git submodule foreach "${options[@]}" \
        'git config --local "includeIf.gitdir:$(git rev-parse --absolute-git-dir).path" "$CREDENTIALS"'
fi
