# Codex runs its commands in a login shell, without BASH_ENV.
if [ -n "${BASH-}" ] && [ -z "${BASH_ENV-}" ] && [ "$EUID" != 0 ]; then
    . /etc/bash.env
fi
