package disk

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/rs/zerolog"
)

// A journal is a file that says what a write is about to do, before each step:
//
//	stage "lib/a.py" 0      swap number 0 will be staged beside lib/a.py
//	swap "" 0               swap 0 will be made,
//	stamp "" 1767323045…    and will put a file with this modification time in place
//	chmod "lib" 2147484141  lib will lose this fs.FileMode
//	done "" 0               all is made, or all is taken back; only litter is left
//
// With it the next run can take back a write that was killed at any point.
type journal struct {
	file  *os.File
	swaps []*swap
	modes []oldMode
	last  *swap // that a "swap" line has named
	done  bool
}

const journalName = ".layerpatch-journal"

// A swap exchanges what is at a path for something staged beside it, or for nothing.
type swap struct {
	name   string
	number int
	begun  bool
	stamp  *int64 // the modification time of what is staged; nil for a removal
}

func (s *swap) staged() string { return s.sibling("new") }
func (s *swap) backup() string { return s.sibling("old") }

func (s *swap) sibling(kind string) string {
	return path.Join(path.Dir(s.name), fmt.Sprintf(".layerpatch-%d.%s", s.number, kind))
}

type oldMode struct {
	name string
	mode fs.FileMode
}

// spareJournal is where the journal goes if the directory's top is not writable,
// as when a user who is not root patches a venv of their own with dir:/.
func spareJournal(dir string) string {
	return filepath.Join(os.TempDir(), fmt.Sprintf("layerpatch-%d-%.8x.journal", os.Geteuid(), sha256.Sum256([]byte(dir))))
}

// findJournal returns the host's name for the journal of a directory, or "" if it has none.
func findJournal(dir string) string {
	own := filepath.Join(dir, journalName)
	if info, err := os.Lstat(own); err == nil && info.Mode().IsRegular() {
		return own
	}
	// Anyone can put a file in the temporary directory.
	if info, err := os.Lstat(spareJournal(dir)); err == nil && info.Mode().IsRegular() && isMine(info) {
		return spareJournal(dir)
	}
	return ""
}

func createJournal(dir string) (*journal, error) {
	const flags = os.O_WRONLY | os.O_CREATE | os.O_EXCL
	file, err := os.OpenFile(filepath.Join(dir, journalName), flags, 0o644)
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EROFS) {
		file, err = os.OpenFile(spareJournal(dir), flags, 0o600)
	}
	return &journal{file: file}, err
}

const lineFormat = "%s %q %d\n"

// log writes one line, and takes note of it as the next run would.
func (j *journal) log(verb, name string, number int64) error {
	if _, err := fmt.Fprintf(j.file, lineFormat, verb, name, number); err != nil {
		return err
	}
	return j.note(verb, name, number)
}

func (j *journal) note(verb, name string, number int64) error {
	switch {
	case verb == "stage":
		j.swaps = append(j.swaps, &swap{name: name, number: len(j.swaps)})
	case verb == "swap" && 0 <= number && number < int64(len(j.swaps)):
		j.last = j.swaps[number]
		j.last.begun = true
	case verb == "stamp" && j.last != nil:
		j.last.stamp = &number
	case verb == "chmod":
		j.modes = append(j.modes, oldMode{name, fs.FileMode(number)})
	case verb == "done":
		j.done = true
	default:
		return errors.New("not a line of a journal")
	}
	return nil
}

// parse notes a journal's lines, and returns their length. A last line without
// its end is left out: the step that it announces was not begun.
func (j *journal) parse(text string) (int, error) {
	text = text[:strings.LastIndexByte(text, '\n')+1]
	for line := range strings.Lines(text) {
		var verb, name string
		var number int64
		_, err := fmt.Sscanf(line, lineFormat, &verb, &name, &number)
		if err == nil {
			err = j.note(verb, name, number)
		}
		if err != nil {
			return 0, fmt.Errorf("%.80q: %w", line, err)
		}
	}
	return len(text), nil
}

// recoverFrom ends the write that a killed run has left in t, if there is one.
func recoverFrom(ctx context.Context, t tree) error {
	name := findJournal(t.Name())
	if name == "" {
		return nil
	}
	text, err := os.ReadFile(name)
	if err != nil {
		return err
	}
	j := &journal{}
	length, err := j.parse(string(text))
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	if err := os.Truncate(name, int64(length)); err != nil {
		return err
	}
	if j.file, err = os.OpenFile(name, os.O_WRONLY|os.O_APPEND, 0); err != nil {
		return err
	}
	zerolog.Ctx(ctx).Warn().Str("directory", t.Name()).Msg("cleaning up after a run that was killed")
	return j.end(t)
}

// end takes the write back unless it is done, and removes its litter and the journal.
// If it cannot take it back, the journal stays for the next run.
func (j *journal) end(t tree) error {
	defer j.file.Close()
	if !j.done {
		if err := j.takeBack(t); err != nil {
			return err
		}
		// A full disk that has stopped the staging must not keep the staged files on it.
		if err := j.log("done", "", 0); err != nil && j.last != nil {
			return err
		}
	}
	var errs []error
	for _, s := range j.swaps {
		errs = append(errs, discard(t, s.staged()), discard(t, s.backup()))
	}
	j.file.Close()
	return errors.Join(append(errs, os.Remove(j.file.Name()))...)
}

func (j *journal) takeBack(t tree) error {
	for _, m := range slices.Backward(j.modes) {
		if info, err := t.Lstat(m.name); err == nil && info.IsDir() && info.Mode() != m.mode {
			if err := t.Chmod(m.name, m.mode); err != nil {
				return err
			}
		}
	}
	for _, s := range slices.Backward(j.swaps) {
		if err := s.takeBack(t); err != nil {
			return err
		}
	}
	return nil
}

// takeBack can be repeated. It keeps a file that someone else has written since the kill.
func (s *swap) takeBack(t tree) error {
	if !s.begun {
		return nil
	}
	if s.stamp != nil && !exists(t, s.staged()) {
		if info, err := t.Lstat(s.name); err == nil && (info.IsDir() || info.ModTime().UnixNano() == *s.stamp) {
			if err := t.Rename(s.name, s.staged()); err != nil {
				return err
			}
		} else if exists(t, path.Dir(s.name)) {
			// The staged name marks this step as taken, or a repeat would move the restored directory away.
			if err := t.Mkdir(s.staged(), 0o700); err != nil {
				return err
			}
		}
	}
	return move(t, s.backup(), s.name)
}
