#!/usr/bin/env bash
# check.sh NAME runs one check of what Tenon ships. CMakeLists.txt sets the variables.
set -euo pipefail
export TENON_CACHE=off

fail() {
  echo "$*" >&2
  exit 1
}

# expect TEXT COMMAND... runs the command and looks for TEXT in what it prints.
expect() {
  local output
  output=$("${@:2}")
  [[ $output == *"$1"* ]] || fail "expected \"$1\" from ${*:2}, got: $output"
}

check_library() {
  local declared exported
  declared=$(grep -ohE '\btenon_[a-z_]+\(' --exclude=tenon_plugin.h "$SOURCE"/include/c_api/*.h |
    tr -d '(' | sort -u)
  exported=$(nm --dynamic --defined-only --format=just-symbols --without-symbol-versions "$LIBRARY" |
    grep -v "^TENON_[0-9]" | sort)
  diff <(echo "$declared") <(echo "$exported") || fail "libtenon must export its API alone"
  if grep -iE '^\s*lib(llvm|cu|nv|vulkan)' <<<"$(ldd "$LIBRARY")" ||
    grep -E 'llvm::| LLVM' <<<"$(nm --demangle "$LIBRARY")"; then
    fail "libtenon must not link a backend's libraries"
  fi
  expect "soname: [libtenon.so." env LC_ALL=C readelf --dynamic "$LIBRARY"
}

check_includes() {
  local offenders
  offenders=$(grep -rnE '#\s*include\s*["<](.*/)?core/' "$SOURCE"/{plugins,tools,bindings,samples,include} --no-messages || true)
  [[ -z $offenders ]] || fail "only core may include core's headers: $offenders"
}

check_headers() {
  local compile=("$CC" -std=c99 -pedantic -Wall -Wextra -Wstrict-prototypes -Werror -fsyntax-only -xc)
  local headers=("$SOURCE"/include/c_api/*.h)
  "${compile[@]}" "${headers[@]}"
  printf '#include "%s"\n' "${headers[@]}" | "${compile[@]}" -
}

# Leaves an installation at $prefix, which is not where it was installed.
install_and_move() {
  work=$(mktemp -d)
  trap 'rm -rf "$work"' EXIT
  cd "$work"
  unset "${!TENON_@}" LD_LIBRARY_PATH
  "$CMAKE" --install "$BUILD" --prefix "$work/first" >/dev/null
  mv first moved
  prefix=$(realpath moved)
}

check_install() {
  install_and_move
  local plugin=$prefix/$LIBDIR/tenon/libtenon_plugin_cpu.so

  expect "$plugin" "$prefix/bin/tenon" devices
  expect "$plugin" "$prefix/bin/device_query"
  if [[ -e $BUILD/lib/tenon/libtenon_plugin_cuda.so ]]; then
    expect "${plugin%cpu.so}cuda.so" "$prefix/bin/tenon" devices
  fi
  cat >square.mlir <<'END'
func.func @main() -> tensor<4xi32> {
  %x = stablehlo.iota dim = 0 : tensor<4xi32>
  %y = stablehlo.multiply %x, %x : tensor<4xi32>
  return %y : tensor<4xi32>
}
END
  expect "[0, 1, 4, 9]" "$prefix/bin/tenon" run square.mlir

  "$CMAKE" -S "$SOURCE/samples/device_query" -B client -G Ninja -DCMAKE_PREFIX_PATH="$prefix"
  "$CMAKE" --build client
  expect "$plugin" client/device_query

  "$CMAKE" -S "$SOURCE/samples/aot" -B "ahead of time" -G Ninja -DCMAKE_PREFIX_PATH="$prefix"
  "$CMAKE" --build "ahead of time"
  expect "0.0321 0.0871 0.2369 0.6439" "ahead of time/softmax_demo"

  local flags
  read -ra flags <<<"$(PKG_CONFIG_PATH=$prefix/$LIBDIR/pkgconfig pkg-config --cflags --libs tenon)"
  "$CC" -std=c99 -pedantic -Werror "$SOURCE/samples/device_query/device_query.c" "${flags[@]}" -o query
  expect "$plugin" env LD_LIBRARY_PATH="$prefix/$LIBDIR" ./query
}

# Only root can be sure to make a program that runs with another group's privileges.
check_privileged() {
  install_and_move
  "$CC" "$SOURCE/samples/device_query/device_query.c" -I"$prefix/include/tenon" \
    -L"$prefix/$LIBDIR" -ltenon -Wl,-rpath,"$prefix/$LIBDIR" -o query
  cp "$(command -v id)" id
  cp "$BUILD/lib/tenon/libtenon_plugin_sample.so" libtenon_plugin_planted.so
  export TENON_PLUGIN_PATH=$PWD TENON_PLUGIN=$PWD/libtenon_plugin_planted.so
  expect planted ./query
  chgrp 65534 query id && chmod g+s query id && [[ $(./id -g) == 65534 ]] || exit 77
  expect libtenon_plugin_cpu.so ./query
  [[ $(./query) != *planted* ]] || fail "a privileged process obeyed its environment"
}

"check_$1"
