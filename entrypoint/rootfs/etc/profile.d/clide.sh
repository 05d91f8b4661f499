if [ "$(id -u)" = 0 ]; then
    :
elif [ -z "${CLIDE_FIREWALL-}" ] && [ -r /run/clide/agent/editor.sh ]; then
    # Not from clide-enter: this is the shell from which an editor takes its environment.
    . /run/clide/agent/editor.sh
elif [ -r /run/clide/agent/path.sh ]; then
    # /etc/profile has just reset PATH.
    . /run/clide/agent/path.sh
    # Some builds of Codex drop LD_* from the environment of their commands.
    . /run/clide/agent/packages.sh
fi
