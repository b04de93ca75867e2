//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/layerpatch/layerpatch/hack/fixture"
)

func TestMirrorMatrixPassesActionlint(t *testing.T) {
	l := newLab(t)
	project, err := filepath.Abs("../..")
	must(t, err)
	repository := t.TempDir()
	l.git(t, repository, "init")
	must(t, os.Mkdir(repository+"/tools", 0o755))
	must(t, os.Symlink(project, repository+"/tools/layerpatch"))
	writeFile(t, repository+"/.github/workflows/mirror.yml", readFile(t, project+"/examples/mirror-github-actions.yml"))
	l.in(t, repository, "actionlint").ok(t)
}

// hack/kubecheck holds the manifest to the API. This runs its pods' command lines.
func TestMirrorCronJobsCommand(t *testing.T) {
	m := newMirrorLab(t)
	m.release(t, fixture.Tiny(), 2)
	logins := t.TempDir()
	writeFile(t, logins+"/.dockerconfigjson", fmt.Sprintf(
		`{"auths": {%q: {"username": "me", "password": "reads"}, %q: {"username": "me", "password": "writes"}}}`, m.from.Host, m.to.Host))
	_, args, _ := strings.Cut(readFile(t, "../../examples/kubernetes-cronjob.yaml"), "args: [")
	args, _, _ = strings.Cut(args, "]")
	args = strings.NewReplacer("/config/mirror.yaml", m.args(t, "nightly")[1], "/logins", logins).Replace(args)
	for i := range 4 {
		pod := m.command(t, "layerpatch", strings.Split(args, ", ")...)
		pod.Env = slices.Concat(pod.Env, []string{"LAYERPATCH_SRC_CREDS=", "LAYERPATCH_DEST_CREDS=", fmt.Sprint("JOB_COMPLETION_INDEX=", i)})
		run(t, pod).ok(t)
	}
	wantSameMap(t, m.mirror(t, "nightly"), map[string]int{"up-to-date": 2})
}
