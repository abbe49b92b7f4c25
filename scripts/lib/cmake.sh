# shellcheck shell=bash
# Configures and builds with as many jobs as this machine can hold. Needs steps.sh.

# NVIDIA's packages leave nvcc off the PATH.
if ! type -P nvcc >/dev/null && [[ -x /usr/local/cuda/bin/nvcc ]]; then
  PATH=$PATH:/usr/local/cuda/bin
fi

# The lesser of what the machine has free and what this container may use.
usable_memory_mib() {
  local mib file limit
  mib=$(awk '/^MemAvailable:/ { print int($2 / 1024) }' /proc/meminfo)
  for file in /sys/fs/cgroup/memory.max /sys/fs/cgroup/memory/memory.limit_in_bytes; do
    if [[ -r $file ]] && read -r limit <"$file" && [[ $limit =~ ^[0-9]+$ ]] && ((limit >> 20 < mib)); then
      mib=$((limit >> 20))
    fi
  done
  echo "$mib"
}

job_count() {
  local compiler_mib=1200 cores fitting
  cores=$(nproc)
  fitting=$(($(usable_memory_mib) / compiler_mib))
  echo "${CMAKE_BUILD_PARALLEL_LEVEL:-$((fitting < 1 ? 1 : fitting < cores ? fitting : cores))}"
}

# configure PRESET [CMAKE_OPTION...]
configure() {
  quietly cmake --preset "$@" || die "CMake could not configure the build. Its reasons are above."
}

# compile PRESET [TARGET...]
compile() {
  local build=(cmake --build --preset "$1" --parallel "$(job_count)" -- "${@:2}")
  if [[ -t 2 ]]; then
    "${build[@]}" >&2 </dev/null # on a terminal, Ninja keeps its progress to one line
  else
    quietly "${build[@]}"
  fi || die "the build failed. The compiler's reasons are above."
}
