#!/usr/bin/env bash
# binary.sh find    says where layerpatch is or will be and, if it has to be built, its cache key.
# binary.sh build   builds it from the action's own sources.
# shellcheck source-path=SCRIPTDIR
source "$GITHUB_ACTION_PATH/action/runner.sh"

if [[ $1 == find ]] && found=$(command -v layerpatch); then
	output path "$found"
	exit
fi

cd "$GITHUB_ACTION_PATH"
sources=$(find . -name .git -prune -o -type f -print | LC_ALL=C sort | tr '\n' '\0' | xargs -0 cat | fingerprint)
built=$RUNNER_TEMP/layerpatch/$sources/layerpatch

if [[ $1 == build ]]; then
	# The job's own Go settings are meant for the job's own code.
	GOOS='' GOARCH='' GOFLAGS='' GOWORK=off GOTOOLCHAIN=auto CGO_ENABLED=0 \
		go build -trimpath -buildvcs=false -ldflags '-s -w' -o "$built" ./cmd/layerpatch
	exit
fi

output path "$built"
if [[ ! -x $built ]]; then
	output key "layerpatch-binary-$RUNNER_OS-$RUNNER_ARCH-$sources"
	command -v go >/dev/null || output go missing
fi
