#!/usr/bin/env bash
# scans.sh choose   says where the scans go and, if they are to be kept, how their cache keys start.
# scans.sh name     gives the key for the scans that are there now.
# shellcheck source-path=SCRIPTDIR
source "$GITHUB_ACTION_PATH/action/runner.sh"

choose() {
	local keep scope
	keep=$(lines "$INPUT_CACHE" | tr '[:upper:]' '[:lower:]')
	case $keep in
	true | false) ;;
	auto) [[ $VISIBILITY == private ]] && keep=true ;;
	*) refuse "cache is true, false or auto" ;;
	esac

	# Kept scans have a directory of their own, so that no other step's scans are saved with them.
	if [[ $keep != true ]]; then
		output path "$RUNNER_TEMP/layerpatch/scans"
		return
	fi
	# The tags of a repository share layers, so they share a cache.
	scope=$({
		lines "$INPUT_SOURCE" | sed -e 's/@.*//' -e 's|:[^:/]*$||'
		echo "$INPUT_CONFIG $INPUT_SHARD"
	} | fingerprint)
	output path "$RUNNER_TEMP/layerpatch/scans-$scope"
	output prefix "layerpatch-scans-$scope-"
}

# A scan's file is named after its layer, so the same names need no new upload.
name() {
	local files
	[[ -d $SCANS ]] || return 0
	files=$(cd "$SCANS" && find . -type f | LC_ALL=C sort)
	[[ -z $files ]] || output key "$PREFIX$(fingerprint <<<"$files")"
}

case $1 in
choose) choose ;;
name) name ;;
esac
