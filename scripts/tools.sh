# Sourced by the other scripts. Installs what they need into target/tools, once.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
TOOLS=$PWD/target/tools
mkdir -p "$TOOLS"

# environment NAME PYTHON PACKAGE...: a virtual environment, made anew when its packages change.
environment() {
  local folder=$TOOLS/$1 python=$2
  shift 2
  [ "$(cat "$folder/packages" 2>/dev/null)" = "$*" ] && return
  echo "Installing $*" >&2
  "$python" -m venv --clear "$folder"
  "$folder/bin/pip" install --quiet --disable-pip-version-check "$@"
  echo "$*" >"$folder/packages"
}

# from_conda NAME PACKAGE: prints the bin folder of a conda-forge package.
from_conda() {
  if [ ! -d "$TOOLS/$1/bin" ]; then
    command -v micromamba >/dev/null || { echo "Install $2, or micromamba so that this script can." >&2; exit 1; }
    micromamba create --yes --quiet --prefix "$TOOLS/$1" --channel conda-forge "$2" >&2
  fi
  echo "$TOOLS/$1/bin"
}

# python_at VERSION: prints the path of that Python.
python_at() {
  local python
  for python in "python$1" "${PYENV_ROOT:-$HOME/.pyenv}/versions/$1".*/bin/python; do
    "$python" -c '' 2>/dev/null && { command -v "$python"; return; }
  done
  echo "$(from_conda "python$1" "python=$1")/python"
}

# from_debian FILE PACKAGE: installs a system package unless the file or command is there.
from_debian() {
  [ -e "$1" ] || command -v "$1" >/dev/null && return
  [ "$(id -u)" = 0 ] && command -v apt-get >/dev/null || { echo "Install $2 first." >&2; exit 1; }
  apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "$2" >/dev/null
}

need_go() {
  command -v go >/dev/null || PATH=$(from_conda go go-nocgo):$PATH
  # The race detector needs cgo.
  export CGO_ENABLED=1 CC=gcc
}

need_locales() {
  [ "$(uname)" != Linux ] || from_debian /usr/share/i18n/locales/de_DE locales
}

# node_packages NAME PACKAGE...: a folder with those in its node_modules.
node_packages() {
  local folder=$TOOLS/$1
  shift
  command -v npm >/dev/null || PATH=$(from_conda nodejs nodejs):$PATH
  [ "$(cat "$folder/packages" 2>/dev/null)" = "$*" ] && return
  echo "Installing $*" >&2
  rm -rf "$folder"
  npm install --silent --no-audit --no-fund --prefix "$folder" "$@"
  echo "$*" >"$folder/packages"
}

# Runs a PostgreSQL that takes TLS connections only, until the script ends. Sets TEST_POSTGRES and TEST_POSTGRES_CA.
start_postgres() {
  local bin port
  bin=$(printf '%s\n' /usr/lib/postgresql/*/bin | tail -n 1)
  [ -x "$bin/initdb" ] || bin=$(dirname "$(command -v initdb || echo "$(from_conda postgresql postgresql)/initdb")")
  port=$(python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])')
  POSTGRES=$(mktemp -d)
  PG_CTL=("$bin/pg_ctl" --silent --pgdata "$POSTGRES/data")
  (
    cd "$POSTGRES"
    certify() { openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 "$@" 2>/dev/null; }
    certify -subj /CN=authority -keyout ca.key -out ca.crt
    certify -subj /CN=localhost -keyout server.key -out server.crt -CA ca.crt -CAkey ca.key \
      -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE
    printf 'hostssl all %s 127.0.0.1/32 %s\n' guarded scram-sha-256 all trust >hba.conf
  )
  # PostgreSQL refuses to run as root.
  if [ "$(id -u)" = 0 ]; then
    chown -R nobody "$POSTGRES"
    PG_CTL=(env --chdir=/ runuser -u nobody -- "${PG_CTL[@]}")
  fi
  trap '"${PG_CTL[@]}" stop --mode immediate; rm -rf "$POSTGRES"' EXIT
  "${PG_CTL[@]}" initdb -o "--username flakelab --encoding UTF8 --no-sync --auth trust"
  "${PG_CTL[@]}" start --log "$POSTGRES/log" -o "-h 127.0.0.1 -p $port -k $POSTGRES -c hba_file=$POSTGRES/hba.conf \
    -c ssl=on -c ssl_cert_file=$POSTGRES/server.crt -c ssl_key_file=$POSTGRES/server.key"
  export TEST_POSTGRES=postgres://flakelab@localhost:$port TEST_POSTGRES_CA=$POSTGRES/ca.crt PATH=$PATH:$bin
}
