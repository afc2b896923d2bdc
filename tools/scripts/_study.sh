# Sourced by the scripts beside it. `study NAME [FLAGS]` runs cfgs/studies/NAME.yaml, from the working directory.
# It takes $PYTHON, or else the pcdet on the PATH, or else the clone's .venv, or else python3.
study() {
    local clone
    clone=$(dirname "${BASH_SOURCE[0]}")/../..
    set -- --cfg "studies/$1" "${@:2}"
    if [ -n "${PYTHON:-}" ]; then
        exec "$PYTHON" "$clone/tools/study.py" "$@"
    elif command -v pcdet > /dev/null; then
        exec pcdet study "$@"
    elif [ -x "$clone/.venv/bin/python" ]; then
        exec "$clone/.venv/bin/python" "$clone/tools/study.py" "$@"
    fi
    exec python3 "$clone/tools/study.py" "$@"
}
