# Runs a throwaway PostgreSQL server on loopback until the calling shell exits.
# shellcheck shell=bash

# Exports ONEFOLD_TEST_DATABASE_URL, the URL of a superuser.
start_postgres() {
  need_postgres
  postgres_dir=$(mktemp -d)
  trap stop_postgres EXIT

  local port
  as_owner=(env --chdir "$postgres_dir")
  if ((EUID == 0)); then # PostgreSQL refuses to run as root.
    chown nobody "$postgres_dir"
    as_owner+=(setpriv --reuid nobody --regid "$(id -g nobody)" --clear-groups)
  fi

  # A linguistic default collation shows up any query that forgets to sort by code point.
  "${as_owner[@]}" initdb --pgdata data --username postgres --auth trust --no-sync \
    --encoding UTF8 --locale C.UTF-8 --locale-provider icu --icu-locale en-US >/dev/null
  port=$(free_port)
  "${as_owner[@]}" postgres -D data -p "$port" -c listen_addresses=127.0.0.1 -c unix_socket_directories= \
    -c max_connections=300 -c fsync=off >"$postgres_dir/log" 2>&1 &
  postgres_pid=$!

  export ONEFOLD_TEST_DATABASE_URL=postgres://postgres@127.0.0.1:$port/postgres
  await_postgres
}

# Puts PgBouncer in transaction mode before it, and exports the server's own port as ONEFOLD_TEST_DIRECT_PORT.
start_pooler() {
  need_pgbouncer
  local port direct=${ONEFOLD_TEST_DATABASE_URL##*:}
  port=$(free_port)
  export ONEFOLD_TEST_DIRECT_PORT=${direct%/*} ONEFOLD_TEST_DATABASE_URL=postgres://postgres@127.0.0.1:$port/postgres
  cat >"$postgres_dir/pooler.ini" <<END
[databases]
* = host=127.0.0.1 port=$ONEFOLD_TEST_DIRECT_PORT user=postgres
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = $port
unix_socket_dir =
auth_type = any
pool_mode = transaction
max_client_conn = 500
server_round_robin = 1
END
  "${as_owner[@]}" pgbouncer pooler.ini >>"$postgres_dir/log" 2>&1 &
  pooler_pid=$!
  await_postgres
}

free_port() {
  python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])'
}

await_postgres() {
  for _ in {1..150}; do
    pg_isready --quiet --dbname "$ONEFOLD_TEST_DATABASE_URL" && return
    sleep 0.2
  done
  fail "PostgreSQL did not start: $(<"$postgres_dir/log")"
}

stop_postgres() {
  [[ -z ${pooler_pid:-} ]] || kill -KILL "$pooler_pid" || true
  # QUIT skips the last checkpoint: the data is about to go.
  if [[ -n ${postgres_pid:-} ]] && kill -QUIT "$postgres_pid"; then
    wait "$postgres_pid" || true
  fi
  rm -rf "$postgres_dir"
}
