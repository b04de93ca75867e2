package wheel

import (
	"archive/zip"
	"bytes"
	"compress/flate"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/layerpatch/layerpatch/internal/test/testtool"
	"github.com/layerpatch/layerpatch/internal/test/testwheel"
)

const file = "a_b-1.0-py3-none-any.whl"

func read(ctx context.Context, data []byte) (*Wheel, []File, error) {
	name, _ := ParseName(file)
	w, err := Open(name, bytes.NewReader(data), int64(len(data)))
	if err != nil {
		return nil, nil, err
	}
	files, err := w.Files(ctx)
	return w, files, err
}

func sample() map[string]string {
	return testwheel.Files(file, map[string]string{
		"a/x,y.py": "x = 1\n", "DATA/scripts/run": "#!python\n", "DATA/data/share/a.txt": "",
		"INFO/entry_points.txt": "[console_scripts]\r\n# none\r\nA-Tool = a.cli:App.main [cli]\r\n[other]\r\nb = c\r\n",
	}, "License: \x0c\n    more", "Requires-Dist: c (>=1);\n  extra == 'cli'", "Provides-Extra: CLI", "", "Requires-Dist: in-the-description")
}

func TestAWheelIsReadWhole(t *testing.T) {
	w, files, err := read(t.Context(), testwheel.Zip(sample()))
	if err != nil {
		t.Fatal(err)
	}
	got := fmt.Appendln(nil, w.Metadata.Name, w.Metadata.Requires, w.Metadata.Extras, w.EntryPoints)
	for _, f := range files {
		content, err := f.Content.ReadAll()
		raw, _ := f.Content.Deflated()
		if inflated, _ := io.ReadAll(flate.NewReader(raw)); err != nil || !bytes.Equal(content, inflated) {
			t.Errorf("%s: %q, but %q inflated: %v", f.Path, content, inflated, err)
		}
		got = fmt.Appendln(got, f.Category, f.Path, f.Executable)
	}
	want := `a-b [c>=1] [cli] [{A-Tool a.cli App.main}]
purelib a/x,y.py false
data share/a.txt false
scripts run true
purelib a_b-1.0.dist-info/METADATA false
purelib a_b-1.0.dist-info/WHEEL false
purelib a_b-1.0.dist-info/entry_points.txt false
`
	if string(got) != want {
		t.Errorf("got\n%s", got)
	}
}

func TestBadWheelsAreRefused(t *testing.T) {
	const info = "a_b-1.0.dist-info/"
	with := func(name, content string) []byte {
		return testwheel.Zip(testwheel.Files(file, map[string]string{name: content}))
	}
	edited := func(edit func(map[string]string)) []byte {
		files := sample()
		edit(files)
		return testwheel.Zip(files)
	}
	for want, data := range map[string][]byte{
		"not a valid zip":                 []byte("<html>"),
		`"../x" leaves the environment`:   with("../x", ""),
		`"/etc/x" leaves the environment`: with("/etc/x", ""),
		`../../x" leaves the environment`: with("DATA/scripts/../../x", ""),
		"is not under purelib":            with("DATA/etc/x", ""),
		"it has both":                     with("c-1.dist-info/METADATA", ""),
		`"../x = a:b" is not`:             with("INFO/entry_points.txt", "[console_scripts]\n../x = a:b"),
		`"x = a:b; c()" is not`:           with("INFO/entry_points.txt", "[gui_scripts]\nx = a:b; c()"),
		`Wheel-Version is "2.0"`:          with("INFO/WHEEL", "Wheel-Version: 2.0"),
		`says that it is "a-b" 2`:         with("INFO/METADATA", "Name: a.b\nVersion: 2"),
		"invalid METADATA":                with("INFO/METADATA", "Name: a.b\nVersion: 1\nRequires-Dist: c>=1.*"),
		"does not have the hash and size": edited(func(f map[string]string) { f["a/x,y.py"] = "x = 2\n" }),
		"has no SHA-256":                  edited(func(f map[string]string) { f["a/z.py"] = "" }),
		"which it does not have":          edited(func(f map[string]string) { delete(f, "a/x,y.py") }),
		"it has no RECORD":                edited(func(f map[string]string) { delete(f, info+"RECORD") }),
		"twice":                           edited(func(f map[string]string) { f["./a/x,y.py"] = "" }),
		"expands to over 16 GiB":          withRaw(t, MaxSize, nil),
		"does not have the 1 bytes":       withRaw(t, 1, nil),
	} {
		if _, _, err := read(t.Context(), data); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

// withRaw returns the sample with a size stated for its first file, and bytes after that file's deflate stream.
func withRaw(t *testing.T, size uint64, trailer []byte) []byte {
	t.Helper()
	data := testwheel.Zip(sample())
	in, _ := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	var out bytes.Buffer
	archive := zip.NewWriter(&out)
	for i, entry := range in.File {
		r, _ := entry.OpenRaw()
		raw, _ := io.ReadAll(r)
		if i == 0 {
			raw = append(raw, trailer...)
			entry.UncompressedSize64, entry.CompressedSize64 = size, uint64(len(raw))
		}
		w, err := archive.CreateRaw(&entry.FileHeader)
		if err != nil {
			t.Fatal(err)
		}
		_, _ = w.Write(raw)
	}
	archive.Close()
	return out.Bytes()
}

func TestAStreamWithBytesAfterItIsNotOfferedForReuse(t *testing.T) {
	_, files, err := read(t.Context(), withRaw(t, 6, []byte{0}))
	if err != nil || files[0].Content.Deflated != nil || files[1].Content.Deflated == nil {
		t.Errorf("%v: %v", files, err)
	}
}

func TestScriptsRunFromAnyPath(t *testing.T) {
	python := testtool.Need(t, "python3")
	for _, name := range []string{"plain", "it's $HOME", strings.Repeat("long", 50)} {
		dir := t.TempDir()
		interpreter, script := filepath.Join(dir, name), filepath.Join(dir, "script")
		if err := os.WriteFile(interpreter, []byte("#!/bin/sh\nexec '"+python+"' \"$@\"\n"), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(script, EntryPoint{"", "platform", "system"}.Script(interpreter), 0o755); err != nil {
			t.Fatal(err)
		}
		if out, _ := exec.Command("sh", "-c", script).CombinedOutput(); string(out) != "Linux\n" && string(out) != "Darwin\n" {
			t.Errorf("%s: %s", name, out)
		}
	}
}

func FuzzOpen(f *testing.F) {
	f.Add(testwheel.Zip(sample()))
	f.Fuzz(func(t *testing.T, data []byte) {
		_, files, err := read(t.Context(), data)
		for _, f := range files {
			if err == nil && !filepath.IsLocal(f.Path) {
				t.Fatalf("%q leaves its directory", f.Path)
			}
		}
	})
}

func FuzzRecords(f *testing.F) {
	for name, text := range sample() {
		f.Add(name + text)
		f.Add(text)
	}
	f.Add(file)
	f.Fuzz(func(t *testing.T, text string) {
		_, _ = ParseName(text)
		_, _ = ParseMetadata([]byte(text))
		_, _ = ParseRecord([]byte(text))
		points, _ := parseEntryPoints([]byte(text))
		for _, p := range points {
			if !filepath.IsLocal(p.Name) || strings.ContainsAny(p.Module+p.Object, "\n;( ") {
				t.Fatalf("%q", p)
			}
		}
	})
}
