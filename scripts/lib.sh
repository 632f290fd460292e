# shellcheck shell=bash
# Shared by the scripts: the cache, and installing what is missing. Keep it working on macOS's Bash 3.2.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/teamhand
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$cache/target}
mkdir -p "$cache"

say() { printf '%s\n' "$*" >&2; }

die() {
  say "error: $*"
  exit 1
}

have() { command -v "$1" >/dev/null; }

# system_install DEBIAN_PACKAGE [HOMEBREW_FORMULA]: fails where the system cannot install it.
system_install() {
  local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
  if have apt-get; then
    if ((EUID != 0)); then
      have sudo || return 1
      say "$1 is missing. Installing it needs root, so apt-get will run under sudo."
      apt=(sudo "${apt[@]}")
    fi
    say "Installing $1 with apt-get."
    "${apt[@]}" update >&2 && "${apt[@]}" install -y --no-install-recommends "$1" >&2
  else
    [[ -n ${2:-} ]] && have brew && brew install "$2" >&2
  fi
}

# once MARK COMMAND...: runs the command unless the file MARK says that it has finished before.
# Scripts that run side by side take turns, and an interrupted command starts over.
once() {
  local mark=$1
  shift
  [[ -e $mark ]] && return
  need_python
  mkdir -p "$(dirname "$mark")"
  {
    # macOS has no flock(1). The lock lasts until this block closes the descriptor.
    python3 -c 'import fcntl; fcntl.flock(9, fcntl.LOCK_EX)'
    [[ -e $mark ]] || { "$@" && touch "$mark"; }
  } 9>"$mark.lock"
}

# create_conda_env DIR SPEC...
create_conda_env() {
  say "Installing ${*:2} from conda-forge into $1."
  rm -rf "$1"
  micromamba create --yes --root-prefix "$cache/conda/root" --prefix "$1" \
    --override-channels --channel conda-forge "${@:2}" >&2
}

# need PROGRAM CONDA_SPEC DEBIAN_PACKAGE HOMEBREW_FORMULA: puts the program on PATH, or fails.
# micromamba comes first because it needs no root and starts no system service.
need() {
  local env=$cache/conda/$1
  have "$1" && return
  if [[ -e $env.done ]] || { have micromamba && once "$env.done" create_conda_env "$env" "$2"; }; then
    PATH=$PATH:$env/bin
  else
    system_install "$3" "$4"
  fi
}

need_cargo() {
  have cargo || PATH=$PATH:${CARGO_HOME:-$HOME/.cargo}/bin
  have cargo || die "Rust is missing. Install version 1.95 or later from https://rustup.rs and try again."
  have cc || system_install build-essential ||
    die "A C compiler is missing. Run 'apt-get install build-essential' or 'xcode-select --install'."
}

# Exports TEAMHAND_BIN: a build with the dist profile, unless it names a binary already.
need_teamhand() {
  export TEAMHAND_BIN
  if [[ -z ${TEAMHAND_BIN:-} ]]; then
    need_cargo
    cargo build --manifest-path "$root/Cargo.toml" --profile dist --locked --bin teamhand
    TEAMHAND_BIN=$CARGO_TARGET_DIR/dist/teamhand
  fi
  have "$TEAMHAND_BIN" || die "TEAMHAND_BIN names $TEAMHAND_BIN, which is not a program. Unset it to build one."
}

# Builds the test binary, and sets $suite to it.
need_suite() {
  need_cargo
  # shellcheck disable=SC2034
  suite=$(cargo test --manifest-path "$root/Cargo.toml" --workspace --locked --features services --test suite --no-run \
    --message-format json-render-diagnostics | sed -n 's/.*"executable":"\([^"]*suite-[^"]*\)".*/\1/p')
}

need_python() {
  local check='import ensurepip, sys; sys.exit(sys.version_info < (3, 10))'
  python3 -c "$check" 2>/dev/null && return
  system_install python3-venv python && hash -r && python3 -c "$check" && return
  die "Python 3.10 or later is missing. Run 'apt-get install python3-venv' or 'brew install python'."
}

create_venv() {
  local dir=$1 file options=()
  shift
  for file; do options+=(--requirement "$file"); done
  say "Installing Python packages into $dir."
  python3 -m venv --clear "$dir" && "$dir/bin/python" -m pip install --quiet "${options[@]}" >&2
}

# need_venv REQUIREMENTS...: sets $venv to an environment with these packages. Its name follows their content.
need_venv() {
  venv=$cache/python/$(cat "$@" | cksum | cut -d ' ' -f 1)
  # An upgrade of the system's Python leaves a dead link behind.
  [[ -e $venv.done && ! -x $venv/bin/python ]] && rm -f "$venv.done"
  once "$venv.done" create_venv "$venv" "$@" || die "pip could not install the packages in $*."
}

need_test_python() {
  # The converter's packages are here for mypy.
  need_venv "$root/tests/python/requirements.txt" "$root/scripts/local-model/requirements.txt"
  export TEAMHAND_TEST_PYTHON=$venv/bin/python
}

need_node() {
  need npm nodejs=22 npm node || die "Node is missing. Run 'apt-get install npm' or 'brew install node'."
}

install_npm_package() {
  say "Installing $2 into $1."
  npm install --silent --ignore-scripts --no-audit --no-fund --prefix "$1" "$2" >&2
}

# need_npm_package NAME@VERSION: sets $package to its folder.
need_npm_package() {
  local dir=$cache/npm/${1##*/}
  need_node
  once "$dir.done" install_npm_package "$dir" "$1" || die "npm could not install $1."
  # shellcheck disable=SC2034
  package=$dir/node_modules/${1%@*}
}

free_port() {
  python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])'
}

alive() { kill -0 "$@" 2>/dev/null; }

# detached LOG COMMAND...: runs it in the background, in a process group that Ctrl-C does not reach.
# Do not redirect the call: Bash would keep our output open in the job, and its reader would hang.
detached() {
  set -m
  "${@:2}" </dev/null >>"$1" 2>&1 &
  set +m
  disown
}
