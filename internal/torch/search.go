package torch

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io/fs"
	"path"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/layerpatch/layerpatch/internal/action"
)

const guardMessage = "Handler already registered"

// splitMessage matches the message also where it is cut, at any letter, into
// literals that are adjacent or added up, or by a line continuation.
var splitMessage = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile("^" + strings.Join(strings.Split(guardMessage, ""),
		`(?:['"]+(?:[\s\\+()]|#[^\r\n]*)*(?i:[rftu]{0,2})['"]+|\\(?:\r\n|\r|\n))*`))
})

// hasMessage reports whether text has the guard's message. It is run on all of
// torch's 40 MB, so the expression is tried only where a literal breaks off.
func hasMessage(text []byte) bool {
	for {
		i := bytes.IndexByte(text, guardMessage[0])
		if i < 0 {
			return false
		}
		text = text[i:]
		n := 1
		for n < len(guardMessage) && n < len(text) && text[n] == guardMessage[n] {
			n++
		}
		if n == len(guardMessage) || n < len(text) && strings.IndexByte(`'"\`, text[n]) >= 0 && splitMessage().Match(text) {
			return true
		}
		text = text[n:]
	}
}

// mayHaveGuard reports whether text has a guard's message, or the marker of a removed guard.
func mayHaveGuard(text []byte) bool {
	return hasMessage(text) || bytes.Contains(text, []byte(marker[1:])) // Contains skips to the first letter, and "w" is the rarer
}

// A markable is a file of an image, which remembers across runs that it has been searched.
type markable interface {
	Mark(key string)
	Marked(key string) bool
}

// guardless marks the files that mayHaveGuard rejects. Caches keep it, so its number
// must rise when hasMessage accepts more.
const guardless = "guardless 1 " + guardMessage + marker

// searchModules returns the content of each Python file in the target's modules
// that may have a guard. Bytecode counts where it stands in for a missing source.
func searchModules(ctx context.Context, target action.Target) (map[string][]byte, error) {
	w := &moduleWalker{tree: target.Tree}
	for _, module := range target.Modules {
		if err := w.follow(ctx, module, 0); err != nil {
			return nil, err
		}
	}

	var mu sync.Mutex
	found := map[string][]byte{}
	group, ctx := errgroup.WithContext(ctx)
	// Neighbours share the blocks of a scan, so each core takes a run of them.
	for names := range slices.Chunk(w.names, len(w.names)/runtime.GOMAXPROCS(0)+1) {
		group.Go(func() error {
			var buf bytes.Buffer
			for _, name := range names {
				info, err := readInto(&buf, target.Tree, name)
				if err := cmp.Or(ctx.Err(), err); err != nil {
					return err
				}
				if mayHaveGuard(buf.Bytes()) {
					mu.Lock()
					found[name] = slices.Clone(buf.Bytes())
					mu.Unlock()
				} else if file, ok := info.(markable); ok {
					file.Mark(guardless)
				}
			}
			return nil
		})
	}
	return found, group.Wait()
}

func readInto(buf *bytes.Buffer, tree fs.FS, name string) (fs.FileInfo, error) {
	file, err := tree.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if err := action.CheckSize(name, info); err != nil {
		return nil, err
	}
	buf.Reset()
	_, err = buf.ReadFrom(file)
	return info, err
}

// A moduleWalker lists Python files. Unlike [fs.WalkDir] it follows links, as
// an import does.
type moduleWalker struct {
	tree  fs.FS
	names []string
}

// maxLinkedDirs is how many linked directories a path may pass through. An
// fs.FS cannot tell that a directory was seen before, so this ends loops.
const maxLinkedDirs = 1

func (w *moduleWalker) follow(ctx context.Context, name string, links int) error {
	info, err := fs.Stat(w.tree, name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case info.IsDir() && links > maxLinkedDirs:
		return nil
	}
	return w.visit(ctx, name, info.Mode(), links)
}

func (w *moduleWalker) visit(ctx context.Context, name string, mode fs.FileMode, links int) error {
	switch {
	case mode&fs.ModeSymlink != 0:
		return w.follow(ctx, name, links+1)
	case mode.IsDir():
		return w.list(ctx, name, links)
	case mode.IsRegular() && w.importable(name):
		w.names = append(w.names, name)
	}
	return nil
}

func (w *moduleWalker) list(ctx context.Context, dir string, links int) error {
	if path.Base(dir) == "__pycache__" {
		return nil
	}
	entries, err := fs.ReadDir(w.tree, dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if file, ok := entry.(markable); ok && file.Marked(guardless) {
			continue
		}
		if err := w.visit(ctx, path.Join(dir, entry.Name()), entry.Type(), links); err != nil {
			return err
		}
	}
	return ctx.Err()
}

func (w *moduleWalker) importable(name string) bool {
	if strings.HasSuffix(name, ".pyc") {
		_, err := fs.Stat(w.tree, strings.TrimSuffix(name, "c"))
		return err != nil
	}
	return strings.HasSuffix(name, ".py")
}
