# shellcheck shell=sh
# Sourced by each command: installs Python and .venv if missing, then runs scripts/commands.

FULL_LOCK=requirements/dev.txt
INSTALLED_LOCK=.venv/installed-lock.txt

fail() {
    echo "clide: $1" >&2
    exit 1
}

find_python() {
    # The locks are complete only for these versions: see [tool.uv] in pyproject.toml.
    version_check='import sys, ensurepip; sys.exit(not (3, 11) <= sys.version_info < (3, 15))'
    for python in python3 python3.14 python3.13 python3.12 python3.11; do
        if "$python" -c "$version_check" 2>/dev/null; then
            return 0
        fi
    done
    return 1
}

install_python() {
    fix="Install Python 3.11 to 3.14 with venv, then retry."
    command -v apt-get >/dev/null || fail "Python is missing, too old or too new. $fix"
    echo "clide: About to install Python with venv, using apt." >&2
    sudo=
    if [ "$(id -u)" != 0 ]; then
        sudo=sudo
        if [ -z "${CI:-}" ]; then
            [ -t 0 ] || fail "Cannot ask for confirmation without a terminal. $fix"
            printf 'Go ahead? [y/N] ' >&2
            read -r answer || answer=
            case $answer in [yY] | [yY][eE][sS]) ;; *) fail "Stopped. $fix" ;; esac
        fi
    fi
    # One broken third-party source fails the update, but the install can still succeed.
    $sudo apt-get update -qq || true
    # Where python3 is older than 3.11, as on Ubuntu 22.04, 3.11 has a package of its own.
    package=python3-venv
    if apt-cache show python3.11-venv 2>/dev/null | grep -q .; then package=python3.11-venv; fi
    $sudo env DEBIAN_FRONTEND=noninteractive \
        apt-get install -yq --no-install-recommends --no-remove "$package" ca-certificates ||
        fail "apt could not install $package. $fix"
    find_python || fail "This system's Python is too old or too new. $fix"
}

ensure_venv() {
    lock=$1
    for candidate in "$lock" $FULL_LOCK; do
        if [ -x .venv/bin/python ] && cmp -s "$candidate" $INSTALLED_LOCK; then return 0; fi
    done
    echo "clide: Installing Python's tools into .venv." >&2
    # After scripts/up, .venv holds the user's clide command, and the full lock only adds to it.
    if [ ! -x .venv/bin/python ] || ! cmp -s requirements/box.txt $INSTALLED_LOCK; then
        find_python || install_python
        "$python" -m venv --clear .venv || fail "Cannot create .venv. Fix the error above."
    fi
    # The lock is complete. Without --no-deps, an older pip treats `name[extra]` as another package
    # and fails as soon as that has a newer release.
    .venv/bin/python -m pip install --quiet --disable-pip-version-check \
        --require-hashes --no-deps --requirement "$lock" ||
        fail "pip could not install $lock. Fix the error above, then retry."
    cp "$lock" $INSTALLED_LOCK
}

# exec_command COMMAND LOCK [ARGUMENT...]
exec_command() {
    name=$1 required_lock=$2
    shift 2
    export CALLER_DIRECTORY="$PWD"
    # Lets root and CI install missing host packages without a prompt.
    export CLIDE_RUN_BY_SCRIPT=1
    # Change directory first: Python imports from the current one, which an agent may have written.
    CDPATH='' cd -- "$(dirname -- "$0")/.." || exit
    ensure_venv "$required_lock"
    exec .venv/bin/python -m "scripts.commands.$name" "$@"
}
