# Installs the tools that the machine lacks, and puts them on PATH.
# shellcheck shell=bash

tools=$PWD/.ci/.tools

fail() {
  echo "$*" >&2
  exit 1
}

# from_conda NAME SPEC
from_conda() {
  [[ -x $tools/$1/bin/$1 ]] || micromamba create --quiet --yes --prefix "$tools/$1" --channel conda-forge "$2"
  PATH=$tools/$1/bin:$PATH
}

# from_debian PACKAGE
from_debian() {
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$1"
}

# when_changed FILE STAMP COMMAND...: runs the command unless it has already run for this content of FILE.
when_changed() {
  cmp --silent "$1" "$2" && return
  "${@:3}"
  cp "$1" "$2"
}

# need_cargo SUBCOMMAND COMPONENT
need_cargo() {
  cargo "$1" --version || rustup component add "$2"
}

need_shellcheck() {
  command -v shellcheck >/dev/null || from_conda shellcheck shellcheck
}

need_python() {
  [[ -x $tools/venv/bin/pip ]] || python3 -m venv "$tools/venv"
  PATH=$tools/venv/bin:$PATH
  when_changed tests/requirements.txt "$tools/venv/installed" \
    pip install --quiet --no-compile --disable-pip-version-check --requirement tests/requirements.txt
}

# The conformance suite needs Node 22, and running TypeScript directly needs 22.18.
need_node() {
  node -e 'process.exit(process.features.typescript ? 0 : 1)' 2>/dev/null || from_conda node 'nodejs>=22.18'
  when_changed tests/package-lock.json tests/node_modules/.installed \
    npm ci --prefix tests --ignore-scripts --no-audit --no-fund
  PATH=$PWD/tests/node_modules/.bin:$PATH
}

need_chromium() {
  command -v chromium >/dev/null && return
  ((EUID == 0)) || fail "Install Chromium, and put it on PATH as chromium."
  from_debian chromium
}

need_sqlite() {
  command -v sqlite3 >/dev/null || from_conda sqlite3 sqlite
}

# Debian puts both off a user's PATH.
need_pgbouncer() {
  PATH=$PATH:/usr/sbin
  command -v pgbouncer >/dev/null || from_debian pgbouncer
}

need_nginx() {
  PATH=$PATH:/usr/sbin
  command -v nginx >/dev/null || from_debian nginx-light
}

need_seaweedfs() {
  command -v weed >/dev/null || from_conda weed seaweedfs=4.18
}

# Debian keeps the server's programs off PATH.
find_postgres() {
  local folder
  for folder in /usr/lib/postgresql/*/bin; do
    [[ ! -x $folder/initdb ]] || PATH=$folder:$PATH
  done
  command -v initdb >/dev/null
}

need_postgres() {
  find_postgres && return
  # Root runs the server as another user, who may be unable to read the clone.
  if ((EUID == 0)); then
    from_debian postgresql
    find_postgres
  else
    from_conda postgres postgresql
  fi
}
