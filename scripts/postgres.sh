# shellcheck shell=bash
# A throw-away Postgres with pgvector, on loopback. Source lib.sh first.

# Postgres refuses to run as root.
as_postgres() (
  cd "${scratch:-/}" || exit
  if ((EUID != 0)); then
    "$@"
  elif have runuser; then
    runuser -u nobody -- "$@"
  else
    sudo -u nobody "$@"
  fi
)

# has_pgvector BIN_DIR: whether that server can run, and has pgvector 0.7 or later.
has_pgvector() {
  [[ -x $1/initdb && -x $1/pg_config ]] && as_postgres test -x "$1/initdb" &&
    grep -Eqs "^default_version = '(0\.([7-9]|[1-9][0-9])|[1-9])" \
      "$("$1/pg_config" --sharedir)/extension/vector.control"
}

# find_postgres [BIN_DIR...]: sets $postgres_bin.
find_postgres() {
  # Debian and Homebrew keep the server's programs off PATH.
  for postgres_bin in "$(pg_config --bindir 2>/dev/null)" /usr/lib/postgresql/*/bin \
    {/opt/homebrew,/usr/local}/opt/postgresql*/bin "$@"; do
    has_pgvector "$postgres_bin" && return
  done
  return 1
}

install_system_postgres() {
  local dir
  system_install postgresql postgresql@17 || return
  have apt-get || { brew install pgvector >&2; return; }
  for dir in /usr/lib/postgresql/*; do
    system_install "postgresql-${dir##*/}-pgvector" && return
  done
}

need_postgres() {
  local cache=$cache
  # The user that the server then runs as cannot read root's cache. Only root can write here.
  if ((EUID == 0)); then cache=/var/cache/teamhand; fi
  local env=$cache/conda/postgres
  if [[ -e $env.done ]]; then find_postgres "$env/bin"; else find_postgres; fi && return
  have micromamba && (umask 022 && once "$env.done" create_conda_env "$env" postgresql 'pgvector>=0.7') &&
    find_postgres "$env/bin" && return
  install_system_postgres && find_postgres && return
  die "Postgres with pgvector 0.7 or later is missing. Install micromamba (https://mamba.readthedocs.io)," \
    "or postgresql-17-pgvector from https://apt.postgresql.org, or run 'brew install postgresql@17 pgvector';" \
    "then try again."
}

create_cluster() {
  password=$(od -An -N12 -tx1 /dev/urandom | tr -d ' \n')
  echo "$password" >"$scratch/password"
  if ((EUID == 0)); then chown -R nobody "$scratch"; fi
  as_postgres "$postgres_bin/initdb" --pgdata postgres --username postgres --auth password \
    --pwfile password --encoding UTF8 --no-locale --no-sync >/dev/null
}

stop_postgres() {
  if [[ -e $scratch/postgres/postmaster.pid ]]; then
    as_postgres "$postgres_bin/pg_ctl" stop --pgdata postgres --mode immediate --silent || true
  fi
  rm -rf "$scratch"
}

# No trap runs after kill -9.
stop_postgres_when_orphaned() {
  while alive $$; do sleep 1; done
  stop_postgres
}

# start_postgres fast|defaults: serves until the script ends, and takes its EXIT trap. A fast server never syncs.
# Exports its URL as TEAMHAND_TEST_POSTGRES, and the folder of its programs as TEAMHAND_TEST_POSTGRES_BIN.
start_postgres() {
  local port settings="-c listen_addresses=127.0.0.1 -c unix_socket_directories="
  if [[ $1 == fast ]]; then
    settings+=" -c max_connections=300 -c fsync=off -c synchronous_commit=off -c full_page_writes=off"
  fi
  need_python
  need_postgres
  # Not TMPDIR, which may be closed to the user that Postgres runs as.
  scratch=$(mktemp -d /tmp/teamhand-test.XXXXXX)
  trap stop_postgres EXIT
  detached /dev/null stop_postgres_when_orphaned
  create_cluster
  export TEAMHAND_TEST_POSTGRES_BIN=$postgres_bin
  # Another program can take a free port before the server binds it.
  for _ in 1 2 3; do
    port=$(free_port)
    export TEAMHAND_TEST_POSTGRES=postgres://postgres:$password@127.0.0.1:$port/postgres
    as_postgres "$postgres_bin/pg_ctl" start --pgdata postgres --log postgres.log --silent \
      --options "-p $port $settings" && return
  done
  tail -n 20 "$scratch/postgres.log" >&2
  die "Postgres did not start; its log is above."
}
