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
