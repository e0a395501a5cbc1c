# shellcheck shell=bash
# Bash completion for larder. It learns the commands and their options from --help.

_larder_offer() {
	mapfile -t COMPREPLY < <(compgen -W "$1" -- "$cur")
}

# Fills `options` with each option of a command and the name of its argument, if it takes one.
_larder_learn_options() {
	local line pattern='^  (--[a-z0-9-]+)( ([^ ]+))?'

	while IFS= read -r line; do
		[[ $line =~ $pattern ]] && options[${BASH_REMATCH[1]}]=${BASH_REMATCH[3]}
	done < <("$larder" "$1" --help 2>/dev/null)
}

_larder_complete_value() {
	case $1 in
	DIR) _filedir -d ;;
	FILE) _filedir ;;
	GROUP) _larder_offer "none $(compgen -g)" ;;
	*'|'*) _larder_offer "${1//|/ }" ;;
	esac
}

# Hands over to the completion of the command that `larder run` starts, if the cursor has got there.
# Bash makes a word of each "=" and ":".
_larder_complete_job() {
	local i word

	for ((i = 2; i <= COMP_CWORD; i++)); do
		word=${COMP_WORDS[i]}
		case $word in
		--) ((++i <= COMP_CWORD)) && break ;;
		= | :) ((i++)) ;;
		-*) [[ ${options[$word]-} && ${COMP_WORDS[i + 1]-} != = ]] && ((i++)) ;;
		*) break ;;
		esac
	done
	((i <= COMP_CWORD)) || return
	_command_offset "$i"
	return 0
}

_larder() {
	# shellcheck disable=SC2034
	local cur prev words cword split larder=${1/#\~\//$HOME/}
	local -A options=()

	_init_completion -s -n : || return
	if ((cword == 1)) || [[ $cword == 2 && $prev == help ]]; then
		_larder_offer "--help --version $("$larder" --help 2>/dev/null |
			sed -n '/^Commands:$/,/^$/s/^  \([^ ]*\).*/\1/p')"
		return
	fi
	_larder_learn_options "${words[1]}"
	if [[ ${words[1]} == run ]] && _larder_complete_job; then
		return
	elif [[ $prev && ${options[$prev]-} ]]; then
		_larder_complete_value "${options[$prev]}"
	elif [[ $cur == -* ]]; then
		_larder_offer "${!options[*]}"
	elif [[ $split != true ]]; then
		_filedir
	fi
}

complete -F _larder larder
