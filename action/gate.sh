#!/usr/bin/env bash
# The GitHub Action's gate. Its inputs come in the environment, and are never read as code.
set -euo pipefail

run="$RUNNER_TEMP/atomicbench.json" log="$RUNNER_TEMP/atomicbench.log"
rm -f "$run" # an earlier step's

refuse() {
  printf '**Failed.** Nothing was judged.\n\n    %s\n' "$1" | tee -a "$GITHUB_STEP_SUMMARY"
  exit 2
}

words=()
case "$COMMAND" in
  auto | sweep) ;;
  inspect | check) words+=("$COMMAND") ;;
  *) refuse "The command is not one of auto, sweep, inspect and check; choose from those." ;;
esac

# In a `container:` job the checkout belongs to another user, and git would refuse to read it. This
# trusts the workspace for this step alone. Before 2.38, git takes that setting only from a file.
settings="$RUNNER_TEMP/atomicbench.gitconfig"
rm -f "$settings"
git config --file "$settings" include.path "${GIT_CONFIG_SYSTEM:-/etc/gitconfig}"
while IFS= read -r -d '' store; do # submodules too
  git config --file "$settings" --add safe.directory "${store%/.git}"
done < <(find "$(pwd -P)" -name .git -prune -print0)
export GIT_CONFIG_SYSTEM="$settings"

# The event's base can be older than the commit that GitHub merged the pull request into, and then
# other people's changes would count against this one. `cat-file` sees a shallow clone's parents.
if [ -z "$AGAINST" ]; then
  [ -n "$HEAD" ] || refuse "This is no pull request; name a commit in the input 'against'."
  mapfile -t parents < <(git cat-file commit HEAD | sed -n '/^$/q; s/^parent //p')
  if [ "${parents[1]:-}" = "$HEAD" ]; then
    AGAINST=${parents[0]}
  else # the workflow checked out the pull request's own branch
    AGAINST=$(git merge-base HEAD "$BASE") ||
      refuse "This clone lacks the pull request's base; give actions/checkout 'fetch-depth: 0'."
  fi
fi
words+=("--backends=$BACKENDS" "--against=$AGAINST" "--fail-above=$FAIL_ABOVE")
while IFS= read -r folder; do
  [ -z "$folder" ] || words+=("--include=$folder")
done <<<"$INCLUDE"
xargs -r printf '%s\0' <<<"$OPTIONS" >"$log" || refuse "The input 'options' has an open quote; close it."
mapfile -d '' -O "${#words[@]}" words <"$log"

# Where nothing can be timed, correctness and the machine code can still be judged.
if [ "$COMMAND" = auto ]; then
  plan=$("$PYTHON" -P -m atomicbench check "${words[@]}" --types=int32 --ops=add --dry-run 2>/dev/null) || true
  [[ ! "$plan" =~ ^[0-9,]+\ cases?\ on\ model, ]] || words=(check "${words[@]}")
fi

status=0
{ "$PYTHON" -P -m atomicbench "${words[@]}" --format=markdown "--output=$run" \
  2>&1 >>"$GITHUB_STEP_SUMMARY" | tee "$log"; } || status=$?
[ -s "$run" ] || refuse "$(tail -n 1 "$log")"
cat "$GITHUB_STEP_SUMMARY"
exit "$status"
