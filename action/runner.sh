# shellcheck shell=bash
# How the action's scripts speak to the runner. They keep to bash 3.2, which macOS has.
set -euo pipefail

# nonce prints a word that no image and no input can hold.
nonce() { od -An -N16 -tx1 /dev/urandom | tr -d ' \n'; }

# output NAME VALUE sets an output of the step. A line break in VALUE cannot start another.
output() {
	local end
	end=$(nonce)
	printf '%s<<%s\n%s\n%s\n' "$1" "$end" "$2" "$end" >>"$GITHUB_OUTPUT"
}

# refuse MESSAGE ends the step over a wrong input. MESSAGE is never the input's own text.
refuse() {
	echo "::error title=layerpatch::$1"
	exit 2
}

# lines TEXT prints the lines that are not blank, without the space and CR around them.
lines() { sed -e 's/^[[:space:]]*//' -e 's/[[:space:]]*$//' -e '/^$/d' <<<"$1"; }

# fingerprint hashes its input. Git is the one hashing program that all runners have.
fingerprint() { git -C / hash-object --stdin; }
