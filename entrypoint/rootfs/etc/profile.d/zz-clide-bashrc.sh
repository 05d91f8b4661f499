# A login shell does not read ~/.bashrc by itself. This file is last, so that PATH is final.
if [ -n "${BASH-}" ] && [ "$EUID" != 0 ] && ! shopt -qo posix; then
    . /etc/clide-bashrc.sh
    if [ -f ~/.bashrc ] && ! grep -qs '^[^#]*\.bashrc' ~/.bash_profile ~/.bash_login ~/.profile; then
        . ~/.bashrc
    fi
fi
