# Applies the host's export, then reads the imported startup files. See docs/import.md.
# The paths are those of clide/runtime/import_layout.py.

_clide_apply_import() {
    local exported applied
    [ -r /mnt/host/import/version ] || return 0
    read -r exported </mnt/host/import/version
    { read -r applied <~/.local/state/clide/import/version; } 2>/dev/null
    [ "$exported" = "${applied-}" ] || /usr/local/bin/clide-helper apply-import
}

# Undoes what would keep an agent from starting, or from using the box's keys and certificates.
_clide_restore_environment() {
    local name pattern directory directories patterns
    mapfile -t patterns <~/.local/share/clide/shell/reserved-variables
    for name in $(compgen -e); do
        for pattern in "${patterns[@]}" '*_PROXY' '*_proxy' BASH_ENV; do
            [[ $name != $pattern ]] || unset "$name"
        done
        [[ ${!name-} != *CLIDE_OMITTED_CREDENTIAL* ]] || unset "$name"
    done
    IFS=: read -ra directories <<<"${PATH-}"
    for name in "${!_clide_variables[@]}"; do
        case $name in
        EDITOR) type -P "${EDITOR%% *}" >/dev/null && continue ;;
        LANG | OLDPWD | PWD | TZ | _) continue ;;
        esac
        export "$name=${_clide_variables[$name]}"
    done
    for directory in "${directories[@]}"; do
        [[ :$PATH: = *:"$directory":* ]] || PATH=$PATH:$directory
    done
    for name in /opt/agents/bin/*; do
        [[ ${BASH_ALIASES[${name##*/}]-} != */* ]] || unalias "${name##*/}"
    done
}

_clide_apply_import
_clide_files=()
for _clide_name in .profile .bash_login .bash_profile .bashrc; do
    _clide_name=~/.local/share/clide/shell/$_clide_name
    [[ $- != *i* || ! -f $_clide_name ]] || _clide_files+=("$_clide_name")
done
if [ ${#_clide_files[@]} = 0 ]; then
    :
elif /usr/local/bin/clide-helper probe-bashrc "${_clide_files[@]}"; then
    declare -A _clide_variables
    for _clide_name in $(compgen -e); do _clide_variables[$_clide_name]=${!_clide_name}; done
    # Not in a function, where their `declare` would be local.
    for _clide_name in "${_clide_files[@]}"; do . "$_clide_name" </dev/null; done
    set +eu
    _clide_restore_environment
else
    echo "clide: Skipped your imported .bashrc: it exits, replaces the shell or takes over 5 s." \
        'Put that part under `[ -z "$CLIDE_FIREWALL" ]` on the host.' >&2
fi
unset _clide_files _clide_name _clide_variables
unset -f _clide_apply_import _clide_restore_environment
