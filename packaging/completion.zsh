#compdef faultline

local -a verbs options
local verb=run state line
verbs=(
    # @ZSH_COMMANDS@
)
if ((CURRENT > 2 && ${verbs[(I)${(b)words[2]}:*]})); then
    verb=$words[2]
    shift words
    ((CURRENT--))
    verbs=()
fi
case $verb in
    # @ZSH_OPTIONS@
esac

_arguments -S -A '-*' $options '--help[list the options]' '*:file:->operand' && return
[[ $state == operand ]] || return
((CURRENT == 2 && $#verbs)) && _describe command verbs
_files
