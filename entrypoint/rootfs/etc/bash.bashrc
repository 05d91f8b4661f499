[ -n "${PS1-}" ] || return

shopt -s checkwinsize histappend
HISTCONTROL=ignoreboth
HISTSIZE=10000
# The container can stop at any time, so each command is saved as it ends.
[ "$EUID" = 0 ] || PROMPT_COMMAND='history -a'

[ "$EUID" = 0 ] || . /etc/bash.env

PS1='\[\e[1;32m\]\u\[\e[0m\] \[\e[1;34m\]\w\[\e[0m\] \$ '
[ "${CLIDE_FIREWALL-}" != 0 ] || PS1='\[\e[1;31m\][firewall off]\[\e[0m\] '$PS1

alias ls='ls --color=auto' grep='grep --color=auto'

# A login shell reads it from /etc/profile.d.
[ "$EUID" = 0 ] || shopt -q login_shell || . /etc/clide-bashrc.sh
