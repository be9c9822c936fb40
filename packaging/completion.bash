# Bash completion for reverse. It reads the commands and their options from the help.

_reverse() {
    local program=${1/#\~\//$HOME/} word=$2 previous=$3 command=${COMP_WORDS[1]} help choices= i
    COMPREPLY=()
    if [[ $COMP_CWORD == 1 || $command == help ]]; then
        choices="$("$program" --help 2>/dev/null | sed -n 's/^  \([a-z][a-z-]*\) .*/\1/p') --help --version"
        mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
        return
    fi
    # What follows "--" is another program's command line.
    for ((i = 2; i < COMP_CWORD; i++)); do
        [[ ${COMP_WORDS[i]} == -- ]] || continue
        if declare -F _command_offset >/dev/null; then
            _command_offset $((i + 1))
        elif ((COMP_CWORD == i + 1)) && [[ $word != */* ]]; then
            mapfile -t COMPREPLY < <(compgen -c -- "$word")
        fi
        return
    done
    help=$("$program" help "$command" 2>/dev/null)
    case $previous in
    --backend) choices="auto pt translate step" ;;
    --values) choices="none loads all" ;;
    --trust) choices="exact inferred" ;;
    --pid | snap) choices=$(cd /proc && echo [0-9]*) ;;
    *) [[ $word != -* ]] || choices="$(sed -n 's/^  \(-., \)\?\(--[a-z-]*\).*/\2/p' <<<"$help" | sort -u) --help" ;;
    esac
    mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
}

complete -o default -o bashdefault -F _reverse reverse
