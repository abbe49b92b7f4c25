# shellcheck shell=bash
# How the scripts report their steps. Everything goes to standard error, which leaves standard output to results.

say() {
  printf 'sluice: %s\n' "$*" >&2
}

die() {
  say "$@"
  exit 1
}

# Runs a command, and shows its output only if it fails. Standard input is kept from it: that may hold a prompt.
quietly() {
  local output status=0
  output=$("$@" 2>&1 </dev/null) || status=$?
  if ((status != 0)); then
    printf '%s\n' "$output" >&2
  fi
  return "$status"
}

# With -h or --help, prints the comment that opens the script, and ends it.
offer_help() {
  if [[ ${1-} == -h || ${1-} == --help ]]; then
    sed -n '2,/^[^#]/s/^# \{0,1\}//p' "scripts/${0##*/}"
    exit 0
  fi
}
