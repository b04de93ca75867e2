package wheel

import (
	"fmt"
	"regexp"
	"strings"
)

// An EntryPoint is a command that an installer writes a script for.
type EntryPoint struct {
	Name   string
	Module string // "pip._internal.cli.main"
	Object string // "main", or "Class.method"
}

const dotted = `[\pL_][\pL\pN_]*(?:\.[\pL_][\pL\pN_]*)*`

var entryPointPattern = regexp.MustCompile(`^([^=/\x00]+?)\s*=\s*(` + dotted + `)\s*:\s*(` + dotted + `)\s*(?:\[.*\])?$`)

// parseEntryPoints returns the console and GUI scripts of an entry_points.txt.
func parseEntryPoints(text []byte) ([]EntryPoint, error) {
	var points []EntryPoint
	section := ""
	for line := range strings.Lines(string(text)) {
		switch line = strings.TrimSpace(line); {
		case line == "" || line[0] == '#' || line[0] == ';':
		case line[0] == '[':
			section = strings.Trim(line, "[] ")
		case section == "console_scripts" || section == "gui_scripts":
			m := entryPointPattern.FindStringSubmatch(line)
			if m == nil || m[1] == "." || m[1] == ".." {
				return nil, fmt.Errorf(`entry_points.txt: %q is not "command = module:function"`, line)
			}
			points = append(points, EntryPoint{m[1], m[2], m[3]})
		}
	}
	return points, nil
}

// Script returns the command's file, for the interpreter at an absolute path.
func (e EntryPoint) Script(interpreter string) []byte {
	imported, _, _ := strings.Cut(e.Object, ".")
	return fmt.Appendf(nil, "%simport sys\nfrom %s import %s\nif __name__ == '__main__':\n    sys.exit(%s())\n", Shebang(interpreter), e.Module, imported, e.Object)
}

// Shebang returns the first lines of a script that runs with the interpreter.
func Shebang(interpreter string) string {
	const longest = 127 // that Linux before 5.1 reads
	if line := "#!" + interpreter + "\n"; len(line) <= longest && !strings.ContainsAny(interpreter, " \t\r\n") {
		return line
	}
	// The shell runs the second line, and Python takes it and the third for a string.
	return "#!/bin/sh\n'''exec' '" + strings.ReplaceAll(interpreter, "'", `'"'"'`) + "' \"$0\" \"$@\"\n' '''\n"
}
