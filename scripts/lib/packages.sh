# shellcheck shell=bash
# Installs the Debian or Ubuntu packages that are missing. Needs steps.sh.

# A package counts as present if a program of its name is, or any of the alternatives in `first|second`.
is_present() {
  local name
  for name in ${1//|/ }; do
    if type -P "$name" >/dev/null || dpkg-query --show --showformat='${db:Status-Status}\n' "$name" 2>/dev/null |
      grep -x installed >/dev/null; then
      return 0
    fi
  done
  return 1
}

install_missing() {
  if ! type -P apt-get >/dev/null; then
    say "this system has no apt-get, so it is taken to have its own form of: ${*%%|*}"
    return
  fi
  local package missing=() as_root=()
  for package in "$@"; do
    is_present "$package" || missing+=("${package%%|*}")
  done
  if ((${#missing[@]} == 0)); then
    return
  fi
  if ((EUID != 0)); then
    type -P sudo >/dev/null || die "packages are missing, and so is sudo. As root, run: apt-get install ${missing[*]}"
    as_root=(sudo)
  fi
  say "installing ${missing[*]}"
  # A machine that has just booted is often still installing its own updates: wait for that.
  local apt=("${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -y -q -o DPkg::Lock::Timeout=600)
  # One broken source fails the update, though the others may well have what is needed.
  quietly "${apt[@]}" update || say "some package lists could not be updated; going on with the rest"
  quietly "${apt[@]}" install --no-install-recommends "${missing[@]}" ||
    die "apt-get could not install ${missing[*]}. Correct what it reports above, then run this again."
}

install_build_packages() {
  install_missing g++ cmake 'ninja-build|ninja' pkg-config ca-certificates liburing-dev \
    'libcurl4-openssl-dev|libcurl4-gnutls-dev|libcurl4-nss-dev' libssl-dev nlohmann-json3-dev libcli11-dev libfmt-dev \
    libedit-dev libpcre2-dev libutf8proc-dev libxxhash-dev prometheus-cpp-dev 'libboost-dev|libboost1.81-dev' \
    'python3-pip|pip3' esbuild 'libjs-marked|node-marked' node-dompurify node-highlight.js "$@"
}

install_test_packages() {
  install_build_packages libgtest-dev libgmock-dev librapidcheck-dev openssl "$@"
}
