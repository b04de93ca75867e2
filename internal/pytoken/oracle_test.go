package pytoken

import (
	"cmp"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/layerpatch/layerpatch/internal/test/testtool"
)

// LAYERPATCH_TEST_PYTHON and LAYERPATCH_TEST_PYTHON_TREE choose the interpreter
// and the directory. The default is a part of python3's own library.
func TestAgreesWithCPython(t *testing.T) {
	compareWithCPython(t, os.Getenv("LAYERPATCH_TEST_PYTHON_TREE"))
}

func TestCasesAgreeWithCPython(t *testing.T) {
	dir := t.TempDir()
	for i, c := range validCases {
		if err := os.WriteFile(filepath.Join(dir, fmt.Sprintf("case%d.py", i)), []byte(c.src), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	compareWithCPython(t, dir)
}

func compareWithCPython(t *testing.T, dir string) {
	t.Helper()
	python := testtool.Need(t, cmp.Or(os.Getenv("LAYERPATCH_TEST_PYTHON"), "python3"))
	cmd := exec.CommandContext(t.Context(), python, "-I", "-B", "testdata/oracle.py", dir)
	cmd.Stderr = t.Output()
	out, err := cmd.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	files := 0
	for lines := json.NewDecoder(out); lines.More(); files++ {
		var want verdict
		if err := lines.Decode(&want); err != nil {
			t.Fatal(err)
		}
		if err := want.check(); err != nil {
			t.Errorf("%s: %v", want.Path, err)
		}
	}
	if err := cmd.Wait(); err != nil || files == 0 {
		t.Fatalf("the oracle read %d files: %v", files, err)
	}
	t.Logf("compared %d files", files)
}

// A verdict is CPython's view of one file. Guards counts assert and raise statements.
type verdict struct {
	Path, Tokens string
	Guards       int
}

func (v verdict) check() error {
	src, err := os.ReadFile(v.Path)
	if err != nil {
		return err
	}
	file, err := Parse(src)
	if err != nil {
		return err
	}
	tokens, _ := Tokenize(src)
	want := strings.Fields(v.Tokens)
	toLF := strings.NewReplacer("\r\n", "\n", "\r", "\n")
	for i, token := range tokens {
		got := string("ndsoc;><"[token.Kind])
		if token.Kind < Newline {
			got += fmt.Sprint(crc32.ChecksumIEEE([]byte(toLF.Replace(file.Text(token)))))
		}
		if i >= len(want) || got != want[i] {
			return fmt.Errorf("line %d: token %q differs", lineAt(src, token.Start), file.Text(token))
		}
	}
	guards := 0
	for s := range Walk(file.Body) {
		if word := file.Text(s.Tokens[0]); word == "assert" || word == "raise" {
			guards++
		}
	}
	if len(tokens) != len(want) || guards != v.Guards {
		return fmt.Errorf("%d tokens and %d guards, want %d and %d", len(tokens), guards, len(want), v.Guards)
	}
	return nil
}
