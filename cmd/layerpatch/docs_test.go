package main

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/spf13/cobra"

	"github.com/layerpatch/layerpatch/internal/test/testtool"
)

// docsSetup is what the docs' examples take for granted.
const (
	docsSetup = `torch root/opt/venv/lib/python3.12/site-packages
torch venv/lib/python3.12/site-packages
image $REG/ml/app:1 root
python api usr/local
image $REG/ml/api:1 api
wheel index/urllib3-2.5.0-py3-none-any.whl
image $REG/pytorch/pytorch:2.10.0-cuda12.8-cudnn9-runtime root
image $REG/ml/app:2 app2
image $REG/ml/app:3 app3
`
	docsFiles = `-- root/opt/venv/lib/python3.12/site-packages/serve-1.0.dist-info/METADATA --
Version: 1.0
-- root/opt/venv/lib/python3.12/site-packages/serve/config.py --
PORT = 80
RETRIES = 1
-- app2/opt/venv/lib/python3.13/site-packages/serve-1.1.dist-info/METADATA --
Version: 1.1
-- app2/opt/venv/lib/python3.13/site-packages/serve/config.py --
PORT = 80
RETRIES = 1
-- app3/opt/venv/lib/python3.13/site-packages/serve-1.2.dist-info/METADATA --
Version: 1.2
-- app3/opt/venv/lib/python3.13/site-packages/serve-1.2.dist-info/RECORD --
serve/config.py,sha256=YZaRki7TJNzYsRswPoJ9SaLfVseivOM9QOB0M41k3aM,22
-- app3/opt/venv/lib/python3.13/site-packages/serve/config.py --
PORT = 80
RETRIES = 5
`
)

var (
	fencedBlock = regexp.MustCompile("(?ms)^```(\\w+)\n(.*?)^```$")
	columnGap   = regexp.MustCompile(`  +`)
	namedFile   = regexp.MustCompile(`\A# (\S+\.\w+)\n`)
	// Every registry that the docs name becomes the test's own.
	toTestRegistry = strings.NewReplacer("registry.example", "$REG", "docker.io", "$REG")
)

// TestDocs runs each page's console blocks, where "…" in the output stands for
// any word. A block that starts with "# NAME" is a file.
func TestDocs(t *testing.T) {
	testtool.Need(t, "sh")
	pages, _ := filepath.Glob("../../docs/*.md")
	dir := t.TempDir()
	for _, page := range append(pages, "../../README.md") {
		text, err := os.ReadFile(page)
		if err != nil {
			t.Fatal(err)
		}
		if script := scriptOf(string(text)); script != "" {
			if err := os.WriteFile(filepath.Join(dir, filepath.Base(page)+".txtar"), []byte(script), 0o600); err != nil {
				t.Fatal(err)
			}
		}
	}
	testscript.Run(t, scriptParams(dir))
}

func scriptOf(page string) string {
	var steps, files strings.Builder
	quote := func(s string) string { return "'" + strings.ReplaceAll(s, "'", "''") + "'" }
	for _, block := range fencedBlock.FindAllStringSubmatch(page, -1) {
		if name := namedFile.FindStringSubmatch(block[2]); name != nil {
			fmt.Fprintf(&files, "-- %s --\n%s", name[1], block[2])
		}
		if block[1] != "console" {
			continue
		}
		for _, step := range strings.Split("\n"+strings.ReplaceAll(block[2], "\\\n", ""), "\n$ ")[1:] {
			command, output, _ := strings.Cut(step, "\n")
			pattern := strings.NewReplacer(`registry\.example`, `\S+`, "…", `\S*`, "\n", `\n`).Replace(regexp.QuoteMeta(strings.TrimSuffix(output, "\n")))
			pattern = columnGap.ReplaceAllString(pattern, "  +") // the test's registry has a name of another length
			fmt.Fprintf(&steps, "exec sh -c %s\nstdout %s\n", quote(toTestRegistry.Replace(command)), quote(`\A`+pattern+`\n?\z`))
		}
	}
	if steps.Len() == 0 {
		return ""
	}
	return docsSetup + steps.String() + docsFiles + files.String()
}

func TestTheExamplesInTheHelpParse(t *testing.T) {
	invocation := regexp.MustCompile(`(?m)(?:^ +|\| )layerpatch ([^|\n]*)`)
	var check func(cmd *cobra.Command)
	check = func(cmd *cobra.Command) {
		examples := invocation.FindAllStringSubmatch(cmd.Example, -1)
		if len(examples) == 0 {
			t.Errorf("%s has no example", cmd.CommandPath())
		}
		for _, example := range examples {
			found, args, err := new(app).rootCommand().Find(strings.Fields(example[1]))
			if err == nil {
				err = found.ParseFlags(args)
			}
			if err == nil {
				err = found.ValidateArgs(found.Flags().Args())
			}
			if err != nil {
				t.Errorf("layerpatch %s: %v", example[1], err)
			}
		}
		for _, sub := range cmd.Commands() {
			check(sub)
		}
	}
	check(new(app).rootCommand())
}
