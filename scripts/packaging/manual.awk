# Turns a help text into a manual page. NAME, SUMMARY, RELEASE and DATE come from the environment.
#
# A help text is a line of usage, and then paragraphs. One that opens with a heading, as in
# "Options:", has indented lines. Any other is prose, and belongs to the description.

function escape(text) {
	gsub(/\\/, "\\e", text)
	gsub(/-/, "\\-", text)
	gsub(/'/, "\\(aq", text)
	gsub(/`/, "\\(ga", text)
	gsub(/~/, "\\(ti", text)
	gsub(/\^/, "\\(ha", text)
	return text ~ /^\./ ? "\\&" text : text
}

function add(text) {
	if (!(section in body))
		order[++sections] = section
	body[section] = body[section] text "\n"
}

# What is left of the line after its first `count` words.
function after(count,    text) {
	text = $0
	while (count-- > 0)
		sub(/^ *[^ ]+ */, "", text)
	return text
}

function add_command() {
	add(".TP\n.BR larder\\-" escape($1) " (1)\n" escape(after(1)))
}

# One space comes before an option's argument, and more before its meaning, which may go on below.
function add_option(    has_argument) {
	if ($0 !~ /^  -/) {
		sub(/^ +/, "")
		add(escape($0))
		return
	}
	has_argument = $0 ~ /^  [^ ]+ [^ ]/
	add(".TP\n\\fB" escape($1) "\\fR" (has_argument ? " \\fI" escape($2) "\\fR" : ""))
	if (NF > 1 + has_argument)
		add(escape(after(1 + has_argument)))
}

NR == 1 { program = $2; usage = after(2); next }
/^$/ { section = ""; next }
/^Examples?:$/ { section = "EXAMPLES"; next }
/^[A-Z][a-z ]*:$/ && !section { section = toupper(substr($0, 1, length($0) - 1)); next }

section == "COMMANDS" { add_command(); next }
section == "OPTIONS" { add_option(); next }
section == "EXAMPLES" { add(".EX\n" escape(substr($0, 3)) "\n.EE\n.nh"); next }
!section { section = "DESCRIPTION"; if (section in body) add(".PP") }
{ add(escape($0)) }

END {
	name = ENVIRON["NAME"]
	printf ".TH %s 1 %s \"%s\" \"Larder Manual\"\n", escape(toupper(name)), ENVIRON["DATE"],
		ENVIRON["RELEASE"]
	print ".nh\n.ad l"
	print ".SH NAME\n" escape(name " - " ENVIRON["SUMMARY"])
	print ".SH SYNOPSIS\n.B " escape(program) "\n" escape(usage)
	for (i = 1; i <= sections; i++)
		printf ".SH %s\n%s", order[i], body[order[i]]
	print ".SH SEE ALSO"
	if (name != "larder")
		print ".BR larder (1)\n.PP"
	print "The whole manual starts at\n.I share/doc/larder/README.md\nin the tree that has this page."
}
