# shellcheck shell=bash
# Sourced by the other scripts. It moves to the repository's root and defines:
#   install_packages NAME...  installs those of the Debian packages that are missing
#   install_build_packages    installs what building Tenon needs
#   build [TARGET...]         does that, then builds Tenon into build/
#   use_cuda_standin          builds the CUDA plugin and makes the stand-in its driver; without the
#                             CUDA Toolkit, says so and returns 1
#   create_environment FOLDER makes an empty Python environment
#   pip_install FOLDER ARG... installs into one
#   use_python                makes `python` that of build/venv, with JAX, pytest and the built Tenon
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
# Checks must exercise the compiler, and leave the user's cache alone.
export TENON_CACHE=off

is_installed() {
  [[ $(dpkg-query --show --showformat='${db:Status-Status}\n' "$1" 2>/dev/null) == installed* ]]
}

apt_get() {
  local sudo=()
  ((EUID == 0)) || sudo=(sudo)
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=600 "$@"
}

update_package_lists() {
  [[ -z ${package_lists_updated-} ]] || return 0
  echo "Updating the lists of Debian packages"
  # One unreachable source need not stop an installation from the others.
  apt_get update || true
  package_lists_updated=1
}

install_packages() {
  if ! command -v apt-get >/dev/null; then
    echo "There is no apt-get here. Tenon needs this system's equivalents of: $*"
    return
  fi
  local missing=() package
  for package; do is_installed "$package" || missing+=("$package"); done
  ((${#missing[@]} > 0)) || return 0
  update_package_lists
  echo "Installing Debian packages: ${missing[*]}"
  apt_get install -y --no-install-recommends "${missing[@]}" >/dev/null
}

# Sets `llvm` to the preferred package that is installed, or else to one that can be.
choose_llvm() {
  for llvm in llvm-22-dev llvm-19-dev; do
    if is_installed "$llvm"; then return; fi
  done
  command -v apt-get >/dev/null || return 0
  update_package_lists
  if apt-get --simulate install llvm-22-dev >/dev/null 2>&1; then llvm=llvm-22-dev; fi
}

install_build_packages() {
  local llvm
  choose_llvm
  install_packages g++ cmake ninja-build ccache lld pkg-config "$llvm" zlib1g-dev libzstd-dev \
    libabsl-dev libxxhash-dev libprotozero-dev libcli11-dev nlohmann-json3-dev libgtest-dev \
    libgmock-dev libgloo-dev libopenblas0-pthread libvulkan-dev spirv-headers libxbyak-dev
}

build() {
  install_build_packages
  [[ -f build/build.ninja ]] || cmake -B build -G Ninja --log-level=WARNING
  # Ninja's default of two more jobs than processors only costs memory.
  cmake --build build --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" ${1+--target "$@"}
}

use_cuda_standin() {
  build tenon_command || exit
  if ! ninja -C build -t query tenon_plugin_cuda cuda_standin &>/dev/null; then
    echo "Skipped: the build did not find the CUDA Toolkit"
    return 1
  fi
  build tenon_plugin_cuda cuda_standin || exit
  export LD_LIBRARY_PATH=$PWD/build/tests/cuda_standin${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
}

# Prints the path of a Python that the newest JAX supports, or else of python3.
choose_python() {
  local python pyenv=${PYENV_ROOT:-${HOME-}/.pyenv}
  for python in python3 python3.{14,13,12} "$pyenv"/versions/3.*/bin/python3; do
    "$python" -c 'import sys, ensurepip; assert sys.version_info >= (3, 12); print(sys.executable)' \
      2>/dev/null && return
  done
  echo python3
}

create_environment() {
  local python
  python=$(choose_python)
  "$python" -c 'import ensurepip' 2>/dev/null || install_packages python3-venv
  "$python" -m venv --clear "$1"
}

pip_install() {
  "$1/bin/python" -m pip install --quiet --disable-pip-version-check "${@:2}"
}

use_python() {
  local packages=(jax scipy pytest mpmath)
  if [[ $(cat build/venv/packages 2>/dev/null) != "${packages[*]}" ]]; then
    echo "Installing Python packages into build/venv: ${packages[*]}"
    create_environment build/venv
    # Without --no-compile, pip spends most of its time on modules that are never imported.
    pip_install build/venv --no-compile "${packages[@]}"
    echo "${packages[*]}" >build/venv/packages
  fi
  export PATH=$PWD/build/venv/bin:$PATH PYTHONPATH=$PWD/build/python
}
