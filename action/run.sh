#!/usr/bin/env bash
# Runs layerpatch as the inputs say, and turns its report into outputs and a job summary.
# shellcheck source-path=SCRIPTDIR
source "$GITHUB_ACTION_PATH/action/runner.sh"

command -v jq >/dev/null || refuse "the runner needs jq"
work=$(mktemp -d "$RUNNER_TEMP/layerpatch.XXXXXX")
report=$work/report.json

command=$(lines "$INPUT_COMMAND") source=$(lines "$INPUT_SOURCE") destination=$(lines "$INPUT_DESTINATION")
patches=$(lines "$INPUT_PATCHES") config=$(lines "$INPUT_CONFIG") shard=$(lines "$INPUT_SHARD")
sync=$(lines "$INPUT_SYNC") install=$(lines "$INPUT_INSTALL") uninstall=$(lines "$INPUT_UNINSTALL")
case $command in
apply) [[ $source && ! $config$shard ]] || refuse "apply needs source, and takes no config or shard" ;;
check) [[ $source && ! $destination$config$shard ]] || refuse "check needs source, and takes no destination, config or shard" ;;
mirror) [[ $config && ! $source$destination$patches$sync$install$uninstall ]] || refuse "mirror needs config, which names the sources, destinations and patches" ;;
*) refuse "command is apply, check or mirror" ;;
esac

args=("$command" "--report=$report" ${shard:+"--shard=$shard"})
add() {
	while IFS= read -r line; do
		args+=(${line:+"$1=$line"})
	done <<<"$2"
}
add --patch "$patches"
add --sync "$sync"
add --install "$install"
add --uninstall "$uninstall"
flag_and_value='^(-[-[:alnum:]]+)[[:space:]]+(.*)$'
while IFS= read -r line; do
	[[ $line != --report* ]] || refuse "args cannot have --report; the report output is the report's path"
	if [[ $line =~ $flag_and_value ]]; then
		line=${BASH_REMATCH[1]}=${BASH_REMATCH[2]}
	fi
	args+=(${line:+"$line"})
done < <(lines "$INPUT_ARGS")
args+=(-- ${source:+"$source"} ${destination:+"$destination"} ${config:+"$config"})

# A diff quotes the image, and the runner obeys "##[command]" anywhere in a line.
# It reads stdout and stderr apart, so only one stream keeps the log between the marks.
exec 2>&1
resume=$(nonce) code=0
echo "::stop-commands::$resume"
"$BINARY" "${args[@]}" </dev/null | tee "$work/stdout" || code=$?
printf '\n::%s::\n' "$resume"

output exit-code "$code"
if [[ ! -s $report ]]; then
	printf '### layerpatch %s: exit %d\n\nIt wrote no report. The log says why.\n' "$command" "$code" >>"$GITHUB_STEP_SUMMARY"
	exit "$code"
fi
output report "$report"
output changed "$(jq '.changed == true' "$report")"
digest=$(jq -r '.destination.digest // empty' "$report")
if [[ $digest ]]; then
	output digest "$digest"
	output image "$(<"$work/stdout")"
fi
jq -r -f "$GITHUB_ACTION_PATH/action/summary.jq" "$report" >>"$GITHUB_STEP_SUMMARY"
exit "$code"
