package reqfile

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pelletier/go-toml/v2"
	"golang.org/x/text/encoding/unicode"

	"github.com/layerpatch/layerpatch/internal/pyspec"
)

var sum = strings.Repeat("ab", 32)

// load reads the first of pairs of names and texts, in which SUM is a hash.
func load(t *testing.T, files ...string) (string, error) {
	t.Helper()
	t.Chdir(t.TempDir())
	for i := 0; i < len(files); i += 2 {
		if err := os.MkdirAll(filepath.Dir(files[i]), 0o755); err != nil {
			t.Fatal(err)
		} else if err := os.WriteFile(files[i], []byte(strings.ReplaceAll(files[i+1], "SUM", sum)), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	var l List
	add := l.AddRequirements
	if strings.HasSuffix(files[0], ".toml") {
		add = l.AddLock
	}
	err := add(files[0])
	return describe(l), err
}

func describe(l List) string {
	var lines []string
	for _, e := range l.Entries {
		words := []any{e.Requirement, e.Marker}
		for _, w := range e.Wheels {
			words = append(words, w.URL(), filepath.ToSlash(w.Path), w.Hash.Hex)
		}
		for _, h := range e.Hashes {
			words = append(words, h)
		}
		line := fmt.Sprintln(words...) + map[bool]string{true: " direct"}[e.Direct] + map[bool]string{true: " implied"}[e.Implied]
		lines = append(lines, strings.Join(strings.Fields(line), " "))
	}
	return strings.ReplaceAll(fmt.Sprintln(strings.Join(lines, "\n")+"\n"+fmt.Sprint(l.Constraints), l.Sources, l.Pre, l.Complete), sum, "SUM")
}

func TestRequirementsMeanWhatTheyDoToPip(t *testing.T) {
	t.Setenv("TOKEN", "t0")
	const text = `# A comment \
Requests[socks] >= 2.32, \
    <3  ; python_version >= "3.9"  # why

-i https://${TOKEN}@one.example/${UNSET}
--extra-index-url=https://two.example --pre
-r more/base.txt
--prefer-binary
-cmore/limits.txt
b @ https://me:pw@x.example/b-1-py3-none-any.whl?sig=1#sha256=SUM ; os_name == "posix"
https://x.example/c-1%2Bcpu-py3-none-any.whl#egg=c&sha256=SUM
wheels/d-1-py3-none-any.whl[cli]; os_name == 'nt'
e==1\`
	const want = `requests[socks]>=2.32,<3 python_version >= "3.9"
a==1
f file:///f-1-py3-none-any.whl more/f-1-py3-none-any.whl direct
b os_name == "posix" https://x.example/b-1-py3-none-any.whl SUM direct
c https://x.example/c-1%2Bcpu-py3-none-any.whl SUM direct
d[cli] os_name == "nt" file:///d-1-py3-none-any.whl wheels/d-1-py3-none-any.whl direct
e==1
[g<2] {https://t0@one.example/${UNSET} [https://two.example] [more] false []} true false
`
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(text, "SUM", sum))
	for _, saved := range []string{text, "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"), strings.ReplaceAll(text, "\n", "\r"), wide} {
		got, err := load(t, "r.txt", saved, "more/base.txt", "a==1\n-f .\nf-1-py3-none-any.whl\n", "more/limits.txt", "g<2")
		if err != nil || got != want {
			t.Errorf("%v\n%s", err, got)
		}
	}
}

func TestHashesCloseTheList(t *testing.T) {
	got, err := load(t, "r.txt", "a==1 \\\n  --hash=sha256:SUM \\\n  --hash sha512:SUMSUM\n  # via b\n")
	if want := "a==1 sha256:SUM sha512:SUMSUM\n[] { [] [] false []} false true\n"; err != nil || got != want {
		t.Errorf("%v\n%s", err, got)
	}
}

func TestBadRequirementsAreRefused(t *testing.T) {
	for text, want := range map[string]string{
		"a\n\nb=1":                               `r.txt:3: b: "=1" is not a version specifier`,
		"# nothing":                              "r.txt has no requirement",
		"-r r.txt":                               "r.txt includes itself",
		"-r https://secret@x.example/r.txt":      "not a URL",
		"--user":                                 "unknown flag: --user",
		"a==1 --hash=sha256:SUM\nb==1":           "b needs both == and --hash",
		"--require-hashes\na>1":                  "a needs both == and --hash",
		"a==1 --hash=sha256:abc":                 "is not a hash",
		"a==1\n--hash=sha256:SUM":                "lack its backslash",
		"git+https://secret@x.example/a@v1":      "pip wheel --no-deps 'git+https://x.example/a@v1'",
		"a @ https://x.example/a.tar.gz?secret":  "pip wheel --no-deps 'https://x.example/a.tar.gz'",
		"https://x.example/secret/a.tar.gz":      "pip wheel --no-deps 'https://x.example/…/a.tar.gz'",
		"-e .":                                   "pip wheel --no-deps '.'",
		"a-1.0.tar.gz":                           "builds nothing",
		"--no-binary :all:":                      "only wheels",
		"https://x.example/a-1-py3-none-any.whl": "needs its hash",
		"b @ file:///a-1-py3-none-any.whl":       "is not a wheel of b",
		"a (1).whl":                              "needs its old name back",
		"https://me:se/cret@x.example/a.zip":     "builds nothing",
		"https://me:secret/@x.example/a.whl":     "malformed",
	} {
		if _, err := load(t, "r.txt", text); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "cret") {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}

const lock = `lock-version = "1.0"
created-by = "uv"

[[packages]]
name = "a"
version = "1"
marker = "sys_platform == 'linux'"
sdist = { url = "https://x.example/a-1.tar.gz", upload-time = 2025-01-25T11:30:10Z, hashes = { sha256 = "SUM" } }
wheels = [{ url = "https://x.example/a-1-py3-none-any.whl", size = 1, hashes = { sha256 = "SUM" } }]

[[packages]]
name = "b"
archive = { path = "w/b-2-py3-none-any.whl", hashes = { sha256 = "SUM" } }
[packages.tool.layerpatch]
requested = true
`

func TestALockIsReadAndWrittenAgain(t *testing.T) {
	const want = `a==1 sys_platform == "linux" https://x.example/a-1-py3-none-any.whl SUM implied
b==2 file:///b-2-py3-none-any.whl d/w/b-2-py3-none-any.whl SUM direct
[] { [] [] false []} false true
`
	if got, err := load(t, "d/pylock.toml", "\ufeff"+strings.ReplaceAll(lock, "\n", "\r\n")); err != nil || got != want {
		t.Fatalf("%v\n%s", err, got)
	}
	var l List
	_ = l.AddLock("d/pylock.toml")
	text, err := FormatLock(l.Entries, ".")
	if got, errAgain := load(t, "pylock.toml", string(text)); err != nil || errAgain != nil || got != want {
		t.Errorf("%v, %v\n%s\n%s", err, errAgain, text, got)
	}
}

func TestBadLocksAreRefused(t *testing.T) {
	for want, edit := range map[string][2]string{
		"no pylock.toml":           {"lock-version", "version"},
		"only 1.x":                 {`"1.0"`, `"10.0"`},
		"pylock.toml:5":            {`name = "a"`, `name = a`},
		"has no valid sha256":      {"sha256", "md5"},
		"wheel of another package": {"a-1-py3", "c-1-py3"},
		"builds nothing":           {"archive", "directory"},
	} {
		if _, err := load(t, "pylock.toml", strings.ReplaceAll(lock, edit[0], edit[1])); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func FuzzLines(f *testing.F) {
	f.Add("a[b]>=1 ; os_name=='x' \\\n --hash=sha256:" + sum + " # c\n./a-1-py3-none-any.whl[x];extra=='y'\n-i 'a b'")
	f.Add(strings.ReplaceAll(lock, "SUM", sum))
	f.Fuzz(func(t *testing.T, text string) {
		var l List
		for _, line := range logicalLines(text) {
			_, _ = parseOptions(line)
			_ = l.Add(line, "")
		}
		var parsed lockTOML
		if toml.Unmarshal([]byte(text), &parsed) == nil {
			_ = l.addLock(parsed, "")
		}
		for _, e := range l.Entries {
			if !pyspec.ValidName(e.Name) || e.URL != "" || e.Direct && len(e.Wheels) != 1 {
				t.Fatalf("%#v", e)
			}
		}
	})
}
