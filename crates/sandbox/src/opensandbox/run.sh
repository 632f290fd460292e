#!/usr/bin/env bash
# Runs one command in an OpenSandbox container, as a user who owns nothing else there.
# usage: run.sh SECONDS PROCESSES FILE_KIB OUTPUT_BYTES ENTRIES
# The command's words are in /teamhand/command. The report is its ending and then the entries of
# the workspace, each closed by NUL.
seconds=$1 processes=$2 file_kib=$3 output_bytes=$4 entries=$5
# Anywhere else, signalling every process would hit the user's own.
[[ $0 == /teamhand/run.sh ]] || exit 1
mapfile -d '' words </teamhand/command

others_live() {
  local process
  for process in /proc/[0-9]*; do
    [[ -O $process && $process != /proc/$$ ]] && return
  done
  return 1
}

# The reader outlasts SIGTERM, to take the command's last words.
trap '' TERM
exec 3> >(exec stdbuf -o0 head -c "$output_bytes" >/teamhand/output)
SECONDS=0
(
  trap - TERM
  ulimit -u "$processes" -f "$file_kib" -c 0
  cd /workspace && exec timeout --kill-after 1 -- "$seconds" "${words[@]}"
) </dev/null >&3 2>&3 3>&-
ending=$?
exec 3>&-
((SECONDS >= seconds && (ending == 124 || ending == 137))) && ending="time"

kill -TERM -1
for _ in {1..50}; do
  others_live || break
  sleep 0.02
done
kill -KILL -1

{
  printf '%s\0' "$ending"
  chmod -R u+rX /workspace
  find /workspace -xdev ! -type d -printf '%y %s %p\0' | head -z -n "$entries"
} >/teamhand/report
