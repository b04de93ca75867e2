//go:build e2e

package e2e

import (
	"archive/tar"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/crane"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"

	"github.com/layerpatch/layerpatch/hack/fixture"
)

// exampleSource is the image that the examples patch. The tests put one of the lab's in its place.
const exampleSource = "docker.io/pytorch/pytorch:2.10.0-cuda12.8-cudnn9-runtime"

func TestExampleSignsTheResult(t *testing.T) {
	l := newLab(t)
	l.env = append(l.env, "COSIGN_PASSWORD=test")
	src, dst, key := l.push(t, fixture.Tiny()), l.ref("patched:signed"), scratch(t)+"/cosign"
	l.tool(t, "cosign", "generate-key-pair", "--output-key-prefix", key).ok(t)
	signing := l.tool(t, checkout+"/examples/sign.sh", src, dst, key+".key")
	if l.wantPatched(t, src, signing.ok(t)); strings.Contains(signing.stderr, "deprecated") {
		t.Error(signing.stderr)
	}
	l.tool(t, "cosign", "verify", "--key", key+".pub", "--insecure-ignore-tlog", dst).ok(t)
}

func TestExampleWorkflow(t *testing.T) {
	l := newLab(t)
	src, job := l.push(t, fixture.Tiny()), l.newJob(t, t.TempDir())
	workflow := readYAML[struct {
		Jobs map[string]struct{ Steps []step }
	}](t, "examples/github-actions.yml", exampleSource, src, "registry.example", l.registry.Host)

	values := map[string]string{"secrets.REGISTRY_CREDS": "user:password"}
	if !job.steps(t, workflow.Jobs["patch"].Steps, values, nil) {
		t.Fatal(job.log)
	}
	_, deployed, _ := strings.Cut(job.log, "Deploy ")
	l.wantPatched(t, src, deployed)
}

func TestExamplesInTheImage(t *testing.T) {
	l := newLab(t)
	b := builder{l, scratch(t)}
	defer b.buildah(t, "rmi", "--all", "--force") // a build can leave the source of a RUN --mount mounted
	b.buildTool(t)
	src := l.push(t, fixture.Tiny())

	t.Run("the image", func(t *testing.T) {
		file, err := l.pull(t, l.ref("tool")).ConfigFile()
		must(t, err)
		wantText(t, b.run(t, nil, append(file.Config.Entrypoint, "version")...), "layerpatch v1.2.3 linux/")
		wantText(t, b.run(t, nil, "sh", "-c", "id -u; head -1 /etc/ssl/certs/ca-certificates.crt"), "65532\n", "BEGIN CERTIFICATE")
		wantText(t, b.run(t, nil, "sh", "-c", `layerpatch check "$0"; layerpatch cache info`, src), "layers     1\n")
	})
	t.Run("GitLab", func(t *testing.T) { testGitLab(t, b, src) })
	t.Run("Tekton", func(t *testing.T) { testTekton(t, b, src) })
	t.Run("Dockerfile", func(t *testing.T) { testRunMount(t, b) })
}

func testGitLab(t *testing.T, b builder, src string) {
	t.Helper()
	job := readYAML[map[string]struct {
		Variables map[string]string
		Script    []string
		Cache     struct{ Paths []string }
		Artifacts struct {
			Paths   []string
			Reports struct{ Dotenv string }
		}
	}](t, "examples/gitlab-ci.yml", exampleSource, src)["patch"]
	project := writableDir(t)
	predefined := map[string]string{
		"CI_PROJECT_DIR": "/work", "CI_REGISTRY_IMAGE": b.ref("project"), "CI_REGISTRY_USER": "user", "CI_REGISTRY_PASSWORD": "password",
	}
	flags := []string{"--volume", project + ":/work", "--workingdir", "/work"}
	for _, variables := range []map[string]string{predefined, job.Variables} {
		for name, value := range variables {
			flags = append(flags, "--env", name+"="+os.Expand(value, func(name string) string { return predefined[name] }))
		}
	}
	b.run(t, flags, "sh", "-ec", strings.Join(job.Script, "\n"))

	b.wantPatched(t, src, strings.TrimPrefix(readFile(t, filepath.Join(project, job.Artifacts.Reports.Dotenv)), "PATCHED_IMAGE="))
	decode[report](t, readFile(t, filepath.Join(project, job.Artifacts.Paths[0]))).wantTorch(t, "applied", "applied")
	onlyFile(t, filepath.Join(project, job.Cache.Paths[0], "scans/sha256-*"))
}

func testTekton(t *testing.T, b builder, src string) {
	t.Helper()
	step := readYAML[struct {
		Spec struct {
			Steps []struct {
				Env           []struct{ Name, Value string }
				Command, Args []string
			}
		}
	}](t, "examples/tekton.yaml",
		"$(params.source)", src, "$(params.destination)", b.ref("tekton:patched"), "$(params.patch)", "torch",
		"$(results.digest.path)", "/work/digest", "$(workspaces.cache.path)", "/work/cache",
		"$(workspaces.dockerconfig.path)", "", // as for a workspace that is not bound
	).Spec.Steps[0]
	work := writableDir(t)
	flags := []string{"--volume", work + ":/work"}
	for _, variable := range step.Env {
		flags = append(flags, "--env", variable.Name+"="+variable.Value)
	}
	b.run(t, flags, append(step.Command, step.Args...)...)

	b.wantPatched(t, src, b.ref("tekton@")+readFile(t, work+"/digest"))
	onlyFile(t, work+"/cache/scans/sha256-*")
}

func testRunMount(t *testing.T, b builder) {
	t.Helper()
	b.bud(t, "--build-arg", "LAYERPATCH="+b.ref("tool"), "--build-arg", "BASE="+b.push(t, fixture.Torch()), "--tag", "app", checkout+"/examples")
	container := b.buildah(t, "from", "--pull-never", "app")
	defer b.buildah(t, "rm", container)
	wantFaults(t, decode[faults](t, b.buildah(t, "run", "--isolation", "chroot", container, "--", fixture.Python, "-c", probeSource(t))), faults{})
	if left := b.tool(t, "find", b.buildah(t, "mount", container), "-name", "layerpatch*").ok(t); left != "" {
		t.Errorf("the result holds %s", left)
	}
}

// A builder is buildah with a store of its own.
type builder struct {
	*lab
	store string
}

func (b builder) buildah(t *testing.T, args ...string) string {
	t.Helper()
	storage := []string{"--storage-driver", "overlay", "--root", b.store + "/root", "--runroot", b.store + "/run"}
	cmd := b.command(t, "buildah", append(storage, args...)...)
	cmd.Env = append(slices.Clone(cmd.Env), "TMPDIR="+b.store) // where cache mounts are kept
	return strings.TrimSpace(run(t, cmd).ok(t))
}

func (b builder) bud(t *testing.T, args ...string) {
	t.Helper()
	b.buildah(t, append([]string{"bud", "--isolation", "chroot", "--tls-verify=false"}, args...)...)
}

// buildTool builds the project's Dockerfile. In place of the golang image it has
// Debian, with this machine's CA roots in it and this machine's Go mounted.
func (b builder) buildTool(t *testing.T) {
	t.Helper()
	const roots = "/etc/ssl/certs/ca-certificates.crt"
	debian, dirs := b.push(t, fixture.Debian()), b.shareGo(t)
	withRoots := b.extend(t, debian, entry{tar.Header{Name: roots, Mode: 0o644}, readFile(t, roots)})
	golang, err := mutate.Config(b.pull(t, withRoots), v1.Config{Env: []string{"PATH=/GOROOT/bin:/usr/bin", "GOCACHE=/GOCACHE", "GOMODCACHE=/GOMODCACHE", "GOPROXY=off"}})
	must(t, err)
	must(t, crane.Push(golang, debian+"-go", crane.WithContext(t.Context())))

	b.bud(t, "--build-arg", "BUILDER="+debian+"-go", "--build-arg", "BASE="+debian, "--build-arg", "VERSION=v1.2.3",
		"--volume", dirs["GOROOT"]+":/GOROOT:ro", "--volume", dirs["GOMODCACHE"]+":/GOMODCACHE:ro", "--volume", dirs["GOCACHE"]+":/GOCACHE",
		"--tag", b.ref("tool"), b.clone(t))
	b.buildah(t, "push", "--tls-verify=false", b.ref("tool"))
}

// run runs a command in a new container of the layerpatch image.
func (b builder) run(t *testing.T, flags []string, command ...string) string {
	t.Helper()
	container := b.buildah(t, "from", "--pull-never", b.ref("tool"))
	defer b.buildah(t, "rm", container)
	return b.buildah(t, slices.Concat([]string{"run", "--isolation", "chroot"}, flags, []string{container, "--"}, command)...) + "\n"
}

// writableDir is open to the image's user, as a CI system's work directory is.
func writableDir(t *testing.T) string {
	t.Helper()
	dir := scratch(t)
	must(t, os.Chmod(dir, 0o777))
	return dir
}
