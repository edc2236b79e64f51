# Sourced by the other scripts: makes .venv if need be, and installs stgraph with $extras in it.
root="$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)"
[ -x "$root/.venv/bin/python" ] || "${PYTHON:-python3}" -m venv "$root/.venv"
export PATH="$root/.venv/bin:$PATH"
stamp="$root/.venv/installed-${extras:-base}"
if ! cat "$root/pyproject.toml" "$root/scripts/constraints.txt" | cmp -s - "$stamp"; then
  echo "Installing stgraph in $root/.venv" >&2
  python -m pip install --quiet -r <(grep ^torch "$root/scripts/constraints.txt")
  python -m pip install --quiet -c "$root/scripts/constraints.txt" -e "$root${extras:+[$extras]}"
  cat "$root/pyproject.toml" "$root/scripts/constraints.txt" > "$stamp"
fi
