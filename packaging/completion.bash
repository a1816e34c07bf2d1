# shellcheck shell=bash
# Bash completion for faultline. Where it offers nothing, Bash completes file names.

_faultline() {
    local -A options=(
        # @BASH_COMMANDS@
    )
    # The words that each option's value can be, or / for a path.
    local -A values=(
        # @BASH_VALUES@
    )
    local line=${COMP_LINE:0:COMP_POINT} words command='' awaited='' word name
    COMPREPLY=()
    # COMP_WORDS is also split at = and :, which options and their values hold.
    # shellcheck disable=SC2162
    read -a words <<<"${line}x"
    local current=${words[-1]%x}

    for word in "${words[@]:1:${#words[@]}-2}"; do
        name=${word#-} name=${name#-}
        if [[ $awaited ]]; then
            awaited=
        elif [[ $word == -* && $name ]]; then
            [[ ${values[$name]+set} ]] && awaited=$name
        elif [[ ! $command && $word && ${options[$word]+set} ]]; then
            command=$word
        else
            return 0 # The rest are operands, or the guest's own.
        fi
    done
    if [[ ! $awaited && $current == --?*=* ]]; then
        name=${current%%=*} awaited=${name#--} current=${current#*=}
    fi

    if [[ $awaited ]]; then
        [[ ${values[$awaited]-} == / ]] && return 0
        compopt +o default 2>/dev/null
        mapfile -t COMPREPLY < <(compgen -P "${current%"${current##*,}"}" \
            -W "${values[$awaited]-}" -- "${current##*,}")
    elif [[ $current == -* ]]; then
        mapfile -t COMPREPLY < <(compgen -W "${options[${command:-run}]}" -- "$current")
    elif [[ ! $command ]]; then
        compopt -o filenames 2>/dev/null
        mapfile -t COMPREPLY < <(compgen -f -W "${!options[*]}" -- "$current")
    fi
}

complete -o default -F _faultline faultline
