// Package editor lets a person edit copies of files, and saves what they did as a diff.
package editor

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/layerpatch/layerpatch/internal/rootpath"
	"github.com/layerpatch/layerpatch/rewrite"
)

// A Session is one run of the editor.
type Session struct {
	FS rootpath.FS
	// Top is the directory that the diff's paths start from.
	Top string

	Stdin  io.Reader
	Screen io.Writer

	// Save is the file for the diff. If it is empty, one is made in the current directory.
	Save string
}

// A file is one of FS, and its copy on disk.
type file struct {
	name, copy string
	before     rewrite.File
}

// Run edits the named files, and returns the file that it saved the diff in,
// or "" if nothing was changed. Work is kept even if the editor fails.
func (s Session) Run(names []string) (saved string, err error) {
	dir, err := os.MkdirTemp("", "layerpatch-edit-")
	if err != nil {
		return "", err
	}
	files, err := s.copyOut(dir, names)
	if err != nil {
		return "", errors.Join(err, os.RemoveAll(dir))
	}
	editErr := s.runEditor(files)
	if saved, err = s.saveDiff(files); err != nil {
		return "", fmt.Errorf("%w; the edited files are still in %s", err, dir)
	}
	return saved, errors.Join(editErr, os.RemoveAll(dir))
}

func (s Session) copyOut(dir string, names []string) ([]file, error) {
	var files []file
	for _, name := range names {
		name, err := rootpath.ResolveDir(s.FS, name)
		if err != nil {
			return nil, err
		}
		content, err := fs.ReadFile(s.FS, name)
		if failure, ok := errors.AsType[*fs.PathError](err); ok {
			err = failure.Err
		}
		if err != nil {
			return nil, fmt.Errorf("cannot edit /%s: %w", name, err)
		}
		if slices.Contains(content, 0) {
			return nil, fmt.Errorf("/%s is not a text file", name)
		}
		name, _ = rootpath.Below(s.Top, name)
		if slices.ContainsFunc(files, func(f file) bool { return f.name == name }) {
			continue
		}
		local, err := filepath.Localize(name)
		if err != nil {
			return nil, fmt.Errorf("/%s cannot be a file's name on this system: %w", name, err)
		}
		f := file{name: name, copy: filepath.Join(dir, local), before: rewrite.File{Content: content, Mode: 0o644}}
		if err := os.MkdirAll(filepath.Dir(f.copy), 0o700); err != nil {
			return nil, err
		}
		if err := os.WriteFile(f.copy, content, 0o600); err != nil {
			return nil, err
		}
		files = append(files, f)
	}
	return files, nil
}

// runEditor waits for the editor however long it takes, and past a Ctrl-C, which is the editor's to handle.
func (s Session) runEditor(files []file) error {
	editor := cmp.Or(os.Getenv("VISUAL"), os.Getenv("EDITOR"))
	// As for git, the variable is shell text, and the files' names never are.
	argv := []string{"sh", "-c", cmp.Or(editor, "vi") + ` "$@"`, "editor"}
	if runtime.GOOS == "windows" {
		argv = strings.Fields(cmp.Or(strings.TrimSpace(editor), "notepad"))
	}
	for _, f := range files {
		argv = append(argv, f.copy)
	}
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = s.Stdin, s.Screen, s.Screen
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("the editor failed, so nothing is applied: %w", err)
	}
	return nil
}

func (s Session) saveDiff(files []file) (string, error) {
	var diff strings.Builder
	for _, f := range files {
		content, err := os.ReadFile(f.copy)
		if err != nil {
			return "", err
		}
		diff.WriteString(rewrite.FormatDiff(f.name, &f.before, &rewrite.File{Content: content, Mode: f.before.Mode}))
	}
	if diff.Len() == 0 {
		return "", nil
	}
	name := cmp.Or(s.Save, time.Now().Format("edit-20060102-150405.000.diff"))
	out, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return "", err
	}
	_, err = out.WriteString(diff.String())
	return name, errors.Join(err, out.Sync(), out.Close())
}
