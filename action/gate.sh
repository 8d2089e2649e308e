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
[ -n "$AGAINST" ] || refuse "This is no pull request; name a commit in the input 'against'."
words+=("--backends=$BACKENDS" "--against=$AGAINST" "--fail-above=$FAIL_ABOVE")
while IFS= read -r folder; do
  [ -z "$folder" ] || words+=("--include=$folder")
done <<<"$INCLUDE"
xargs -r printf '%s\0' <<<"$OPTIONS" >"$log" || refuse "The input 'options' has an open quote; close it."
mapfile -d '' -O "${#words[@]}" words <"$log"

# Where nothing can be timed, correctness and the machine code can still be judged.
if [ "$COMMAND" = auto ]; then
  plan=$("$PYTHON" -P -m atomicbench check "${words[@]}" --dry-run 2>/dev/null) || true
  [[ ! "$plan" =~ ^[0-9,]+\ cases?\ on\ model, ]] || words=(check "${words[@]}")
fi

status=0
{ "$PYTHON" -P -m atomicbench "${words[@]}" --format=markdown "--output=$run" \
  2>&1 >>"$GITHUB_STEP_SUMMARY" | tee "$log"; } || status=$?
[ -s "$run" ] || refuse "$(tail -n 1 "$log")"
cat "$GITHUB_STEP_SUMMARY"
exit "$status"
