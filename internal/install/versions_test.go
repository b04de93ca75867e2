package install_test

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/layerpatch/layerpatch/internal/test/testtool"
	"github.com/layerpatch/layerpatch/internal/test/testwheel"
	"github.com/layerpatch/layerpatch/rewrite"
)

func TestOnlyRequirementsThatHeldCanBreak(t *testing.T) {
	r := newRig(t)
	t.Setenv("PATH", "")
	r.has(site, "app-1", "Requires-Dist: web[fast]", "Requires-Dist: absent", "Requires-Dist: b>5")
	r.has(site, "web-1", "Requires-Dist: a<2; extra == 'fast'", "Requires-Dist: b<2; extra == 'test'")
	r.has(site, "a-1")
	r.has(site, "b-1")
	r.expect(install(r.offer("a-2")), "conflict a 1 | web 1 needs a<2, and would have 2; change web too")
	r.expect(uninstall("web"), "conflict web 1 | app 1 needs web[fast], which would be missing")
	r.expect(install(r.offer("b-2")), "applied b 2")
	r.expect(install(r.offer("app-2", "Requires-Dist: absent")), "applied app 2")
	r.expect(install(r.offer("app-3", "Requires-Dist: c")), "conflict app 2 | app 3 needs c, which would be missing; …put uv on PATH")
	r.expect(install("a>1"), "conflict a 1 | …takes uv")
	r.expect(install("a>=1", "web"), "already a 1", "already web 1")
	r.expect(install("web[test]"), "conflict web 1 | web 1 needs b<2, and would have 2")
	r.expect(noDeps(install("app>2")), "applied app 3")
}

func TestAYankedWheelNeedsAPin(t *testing.T) {
	r := newRig(t)
	r.offer("a-1")
	r.offer("a-3rc1")
	r.write(r.offer("a-2")+".yanked", "")
	r.expect(noDeps(install("a")), "applied a 1")
	r.expect(install("a==2"), "applied a 2")
}

// gpuRig has a vendor's torch, and an index with what serve needs.
func gpuRig(t *testing.T) *rig {
	t.Helper()
	testtool.Need(t, "uv")
	r := newRig(t)
	r.has(site, "torch-2.8.0a0+nv25.5", "Requires-Dist: absent")
	r.has(site, "numpy-1.26")
	r.has(site, "scipy-1", "Requires-Dist: numpy<2")
	r.has(site, "nightly-1.dev1")
	for _, release := range []string{"torch-2.9.0", "numpy-1.26+mkl", "numpy-1.27", "numpy-2.0", "nightly-1", "sound-1", "sound-3-cp311-cp311-linux_x86_64"} {
		r.offer(release)
	}
	r.offer("sound-2", "Requires-Dist: numpy>=2")
	r.offer("sound-4", "Requires-Python: >=3.13")
	r.offer("sound-5", "Requires-Dist: invalid>=1.*")
	r.write(r.offer("sound-6")+".yanked", "")
	r.offer("serve-1", "Requires-Dist: torch>=2.6", "Requires-Dist: numpy", "Requires-Dist: nightly", "Requires-Dist: windows; os_name == 'nt'",
		"Provides-Extra: audio", "Requires-Dist: sound; extra == 'audio'")
	r.offer("serve-2", "Requires-Dist: torch==2.9.0", "Provides-Extra: audio")
	return r
}

func TestUvKeepsWhatIsInstalledAndTheLockRepeatsItsChoice(t *testing.T) {
	r := gpuRig(t)
	p := install("serve[audio]")
	p.Lock = new(rewrite.Lock)
	r.expect(p, "applied serve 1", "applied sound 1")
	r.check(map[string]string{"serve-1.dist-info/REQUESTED": "644", "sound-1.dist-info/REQUESTED": ""})

	lock, err := p.Lock.Format(r.dir)
	r.must(err)
	t.Setenv("PATH", "")
	r.image, r.index.NoIndex = nil, true
	r.expect(install(r.write("pylock.toml", string(lock))), "applied serve 1", "applied sound 1")
	r.check(map[string]string{"serve-1.dist-info/REQUESTED": "644", "sound-1.dist-info/REQUESTED": ""})
}

func TestUvMeetsTheNeedsOfAWheel(t *testing.T) {
	r := gpuRig(t)
	r.expect(install("sound==2"), "conflict numpy 1.26 | scipy 1 needs numpy<2")
	r.write("limits.txt", "numpy!=1.27")
	file := r.offer("mine-1", "Requires-Dist: numpy>1.26,<2")
	r.expect(install(r.write("r.txt", "-c limits.txt\n"+file)), "conflict mine | …No solution found")
	r.expect(install(file), "applied mine 1", "applied numpy 1.27")
}

func TestADependencyAtAURLIsNotTakenFromAnIndex(t *testing.T) {
	r := gpuRig(t)
	file := r.offer("mine-1", "Requires-Dist: sound @ https://files.example/sound-1-py3-none-any.whl")
	r.expect(install(file), "conflict mine | …names a URL for that")
	r.expect(install("mine"), "conflict mine | …No solution found")
	r.expect(install(file, "sound==1"), "applied mine 1", "applied sound 1")
}

func TestAVendorsBuildIsReplacedOnlyWhenNamed(t *testing.T) {
	r := gpuRig(t)
	r.expect(install("serve==2"), "conflict serve | serve 2 needs torch==2.9.0, and would have 2.8.0a0+nv25.5; …--install 'torch==2.9.0'")
	r.expect(install("serve>=2"), "conflict serve | …own builds (torch 2.8.0a0+nv25.5) are replaced only when they are named")
	lock := "lock-version = '1.0'\n[[packages]]\nname = 'torch'\nwheels = [{path = 'torch-2.9.0-py3-none-any.whl', hashes = {sha256 = '" + strings.Repeat("0", 64) + "'}}]"
	r.expect(install(r.write("pylock.toml", lock)), "conflict torch …add --install 'torch==2.9.0'")
	r.expect(install("serve==2", "torch"), "applied serve 2", "applied torch 2.9.0")
}

func TestAFailingIndexStopsUv(t *testing.T) {
	r := gpuRig(t)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) }))
	defer server.Close()
	r.index.ExtraIndexURLs = []string{server.URL}
	r.expect(install("serve"), "error: …looking for serve: …401 Unauthorized")
}

func TestALockKeepsEnvironmentsApartAndLoginsOut(t *testing.T) {
	r := newRig(t)
	r.addDebian()
	r.index.IndexURL = strings.Replace(r.index.IndexURL, "//", "//me:secret@", 1)
	r.offer("c-1")
	direct := r.offer("c-2-cp312-cp312-linux_x86_64")
	content, err := os.ReadFile(filepath.Join(r.dir, direct))
	r.must(err)
	url := fmt.Sprintf("%sfiles/%s?token=secret#sha256=%x", strings.TrimSuffix(r.index.IndexURL, "simple"), direct, sha256.Sum256(content))
	p := into(install("c==1; python_version < '3.12'", "c @ "+url+" ; python_version >= '3.12'"), "/usr/bin/python3", "/usr/local")
	p.Lock = new(rewrite.Lock)
	outcomes := []string{"applied c 1 /usr/local/lib/python3.11", "applied c 2 |"}
	r.expect(p, outcomes...)
	r.check(map[string]string{"c-2.dist-info/direct_url.json": `644 …"url": "file:///c-2-cp312-cp312-linux_x86_64.whl"}`})

	lock, err := p.Lock.Format(r.dir)
	if err != nil || strings.Contains(string(lock), "secret") {
		t.Fatalf("%v\n%s", err, lock)
	}
	r.image, p.Install = nil, []string{r.write("pylock.toml", string(lock))}
	r.expect(p, outcomes...)

	r.image, p.Install = nil, []string{"c==1"}
	r.run(p)
	if _, err := p.Lock.Format(r.dir); err == nil || !strings.Contains(err.Error(), "cannot hold both") {
		t.Errorf("two versions for one kind of environment: %v", err)
	}
}

func TestALockSaysWhatItIsFor(t *testing.T) {
	r := newRig(t)
	r.expect(install(r.write("pylock.toml", "lock-version = '1.0'\nrequires-python = '>=3.13'")), "conflict …the lock file is not for /usr/local/bin/python3")
	r.expect(install(r.write("pylock.toml", "lock-version = '1.0'\n[[packages]]\nname = 'a'\nversion = '1'\nsdist = {url = 'https://x.example/a-1.tar.gz'}")),
		"conflict a | the lock file has no wheel of a==1")
}

func TestAReportGetsTheLowestFixesThatExist(t *testing.T) {
	r := newRig(t)
	for _, release := range []string{"a-1.26.5", "b-1", "c-1", "d-1", "e-3", "torch-2.5"} {
		r.has(site, release)
	}
	r.has(site, "app-1", "Requires-Dist: c<2")
	r.has(site+"/app/_vendor", "e-1")
	r.files[site+"/app/_vendor/__init__.py"] = ""
	for _, release := range []string{"a-1.26.18", "a-1.26.21", "a-1.26.22", "a-2.0", "a-2.2.2", "b-2-cp311-cp311-linux_x86_64", "c-2", "torch-2.6"} {
		r.offer(release)
	}
	r.write(r.offer("a-1.26.20")+".yanked", "")
	var vulnerabilities []string
	for i, f := range [][4]string{
		{"a", "1.26.5", "1.26.18"},
		{"a", "1.26.5", "1.26.19, 2.2.2"},
		{"b", "1", "2"},
		{"c", "1", "2"},
		{"d", "1", ""},
		{"e", "1", "2", site + "/app/_vendor/e-1.dist-info/METADATA"},
		{"f", "1", "2"},
		{"torch", "2.5", "2.6"},
	} {
		vulnerabilities = append(vulnerabilities, fmt.Sprintf(`{"VulnerabilityID": "CVE-%d", "PkgName": %q, "InstalledVersion": %q, "FixedVersion": %q, "PkgPath": %q}`, i, f[0], f[1], f[2], f[3]))
	}
	report := r.write("trivy.json", `{"SchemaVersion": 2, "Results": [{"Type": "python-pkg", "Vulnerabilities": [`+strings.Join(vulnerabilities, ",")+`]}]}`)
	r.expect(install(report), "applied a 1.26.21",
		"CVE-2 in b 1: no index has a wheel of 2 or later that fits", "CVE-3 in c 1: 2 has the fix, but app 1 needs c<2", "CVE-4 in d 1: the report knows no fixed version",
		"CVE-5 in e 1: …part of another package", "CVE-6 in f 1: no environment has that version", "CVE-7 in torch 2.5: …--install 'torch==2.6'")
}

func TestATokenInAPathReachesNoLockOrImage(t *testing.T) {
	r := newRig(t)
	server := httptest.NewServer(http.StripPrefix("/secret", testwheel.Index{Dir: r.dir}))
	defer server.Close()
	r.offer("a-1")
	file := r.offer("b-1")
	content, err := os.ReadFile(filepath.Join(r.dir, file))
	r.must(err)
	url := fmt.Sprintf("%s/secret/files/%s#sha256=%x", server.URL, file, sha256.Sum256(content))
	r.index.IndexURL = server.URL + "/secret/simple"
	p := install("a==1", url)
	p.Lock = new(rewrite.Lock)
	r.expect(p, "applied a 1", "applied b 1")
	r.check(map[string]string{"b-1.dist-info/direct_url.json": `644 …"url": "file:///` + file})
	lockFile := filepath.Join(t.TempDir(), "pylock.toml")
	lock, err := p.Lock.Format(filepath.Dir(lockFile))
	if err != nil || strings.Contains(string(lock), "secret") {
		t.Fatalf("%v\n%s", err, lock)
	}
	r.must(os.WriteFile(lockFile, lock, 0o644))

	r.image = nil
	r.expect(install(lockFile), "applied a 1", "applied b 1")
	r.image, r.index.NoIndex = nil, true
	r.expect(install(lockFile), "error: …the lock file leaves out its URL")
	r.must(os.Rename(filepath.Join(r.dir, "a-1-py3-none-any.whl"), filepath.Join(filepath.Dir(lockFile), "a-1-py3-none-any.whl")))
	r.expect(install(lockFile, url), "applied a 1", "applied b 1")
	r.image, r.index.NoIndex = nil, false
	r.offer("b-1", "rebuilt.py=")
	r.expect(install(lockFile), "error: …no index has it with that hash")
}

func TestAnExtraThatIsAskedForMustBeMet(t *testing.T) {
	r := newRig(t)
	t.Setenv("PATH", "")
	r.has(site, "app-1", "Requires-Dist: web[fast]")
	r.has(site, "web-1", "Provides-Extra: fast", "Requires-Dist: a; extra == 'fast'")
	r.expect(install("web"), "already web 1")
	r.expect(install("web[fast]"), "conflict web 1 | web 1 needs a, which would be missing")
}

func TestAnEnvironmentThatIsNotNamedDoesNotBreakUnseen(t *testing.T) {
	r := newRig(t)
	r.add(map[string]string{
		"opt/venv/pyvenv.cfg":  "home = /usr/local/bin\nversion = 3.12.4\ninclude-system-site-packages = true\n",
		"opt/venv/bin/python3": "-> /usr/local/bin/python3",
	})
	r.has("opt/venv/lib/python3.12/site-packages", "app-1", "Requires-Dist: a<3")
	r.has(site, "a-1")
	r.expect(into(uninstall("a"), "/usr/local"), "conflict a 1 | app 1 needs a<3, which would be missing")
	r.expect(into(install(r.offer("a-2")), "/usr/local"), "applied a 2")
}
