package unidiff

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/layerpatch/layerpatch/change"
	"github.com/layerpatch/layerpatch/internal/action"
	"github.com/layerpatch/layerpatch/internal/overlay"
	"github.com/layerpatch/layerpatch/internal/unidiff/picture"
)

const (
	// maxWritten bounds the files that one diff leaves, since they are held in
	// memory. A diff can be far smaller than they are: binary files are compressed in it.
	maxWritten = 128 << 20
	// mostFuzz is the most that a conflict suggests. It is all the context that diffs usually have.
	mostFuzz = 3
)

// Apply finds the diff wholly out, and applies it; or wholly in; or else in
// conflict. A series is judged as a whole: it is in if its patches can be taken
// back out, last first.
func (d *Diff) Apply(ctx context.Context, target action.Target) (action.Result, error) {
	if len(d.changes) == 0 {
		return action.Unchanged(action.NotAffected, "every file of the diff is left out")
	}
	result, err := d.try(ctx, target.Tree)
	failed, ok := errors.AsType[failures](err)
	if !ok {
		return result, err
	}
	detail := failed.Error()
	if advice := d.remedy(ctx, target.Tree, failed); advice != "" {
		detail += "\n" + strings.Join(picture.Wrap(advice, "", ""), "\n")
	}
	return action.Result{Outcome: action.Conflict, Detail: detail}, nil
}

// try is Apply, with a conflict as an error of the type failures.
func (d *Diff) try(ctx context.Context, tree fs.FS) (action.Result, error) {
	back := d.newPass(tree)
	if err := back.retreat(ctx, d); err == nil {
		return back.result(action.Already, "the diff is already in"), nil
	} else if !isFailure(err) {
		return action.Result{}, err
	}
	forth := d.newPass(tree)
	if err := forth.advance(ctx, d); err != nil {
		return action.Result{}, err
	}
	// A diff that can be taken out again will not be put in a second time.
	again := d.newPass(forth.tree)
	again.wary = false
	if err := again.retreat(ctx, d); isFailure(err) {
		failed, _ := errors.AsType[failures](err)
		return action.Result{}, failures{{
			file:     failed[0].file,
			headline: "the diff applies, but could not be recognised afterwards",
			advice:   fmt.Sprintf("In the patched file, %s. Make the diff with more context, or from this version.", failed[0].headline),
		}}
	} else if err != nil {
		return action.Result{}, err
	}
	edits := forth.edits()
	if len(edits) == 0 {
		return forth.result(action.Already, "the diff leaves every file as it is"), nil
	}
	result := forth.result(action.Applied, "")
	result.Edits = edits
	return result, nil
}

// remedy names the option that would settle a conflict, after trying it; or returns "".
func (d *Diff) remedy(ctx context.Context, tree fs.FS, failed failures) string {
	if !slices.ContainsFunc(failed, func(f *failure) bool { return !f.fuzzMayHelp }) {
		for fuzz := d.fuzz + 1; fuzz <= mostFuzz; fuzz++ {
			if result, err := d.WithFuzz(fuzz).try(ctx, tree); err == nil && result.Outcome == action.Applied {
				return fmt.Sprintf("If these differences do not matter to the fix, --fuzz %d applies it.", fuzz)
			}
		}
	}
	// Leaving out Python code would leave out part of the fix, which is no remedy.
	var flags []string
	failing := map[string]bool{}
	for _, f := range failed {
		if f.file == "" || path.Ext(f.file) == ".py" {
			return ""
		}
		failing[f.file] = true
	}
	rest := *d
	rest.changes = slices.DeleteFunc(slices.Clone(d.changes), func(c fileDiff) bool {
		fails := failing[c.name[oldSide]] || failing[c.name[newSide]]
		if fails && len(flags) <= mostNames && !slices.Contains(flags, excludeFlag(c.stated)) {
			flags = append(flags, excludeFlag(c.stated))
		}
		return fails
	})
	if _, err := rest.try(ctx, tree); err != nil || len(rest.changes) == 0 {
		return ""
	}
	if len(flags) > mostNames {
		flags[mostNames] = "and so on"
	}
	return "The other files fit. If the fix works without the above, add " + strings.Join(flags, " ")
}

// excludeFlag returns the flag that leaves one path out, as it is typed in a shell.
func excludeFlag(name string) string {
	glob := strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`, "{", `\{`, "'", `'\''`).Replace(name)
	return "--exclude='" + glob + "'"
}

// A pass is one walk through a diff's files, towards its goal or back from it.
type pass struct {
	tree *overlay.FS
	goal side // the side that the files have once the diff is in
	fuzz int
	wary bool // doubt a match while code like it stands elsewhere

	fuzzUsed int
	first    map[string]state // each file that was read, as it was before the pass
	sizes    map[string]int   // each file that was written
	written  int              // the sum of sizes
}

// A state tells whether a file has changed. The zero state is an absent file.
type state struct {
	sum  [sha256.Size]byte
	mode fs.FileMode
}

func (d *Diff) newPass(tree fs.FS) *pass {
	return &pass{tree: overlay.Over(tree), goal: d.from.other(), fuzz: d.fuzz, wary: true, first: map[string]state{}, sizes: map[string]int{}}
}

// series returns the changes in the order that leads away from a side.
func (d *Diff) series(from side) []fileDiff {
	changes := slices.Clone(d.changes)
	if from == newSide {
		slices.Reverse(changes)
	}
	return changes
}

// retreat takes the diff out, and so returns nil only if it is wholly in.
func (p *pass) retreat(ctx context.Context, d *Diff) error {
	for _, c := range d.series(p.goal) {
		if err := ctx.Err(); err != nil {
			return err
		}
		writes, err := c.undo(p)
		if err == nil {
			err = p.write(writes)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// advance puts the diff in. It goes on past a file that fails, to report them all.
func (p *pass) advance(ctx context.Context, d *Diff) error {
	var in, out []string
	var failed failures
	broken := map[string]bool{} // later patches of a series would fail on these files for no fault of their own
	for _, c := range d.series(d.from) {
		if err := ctx.Err(); err != nil {
			return err
		}
		if broken[c.name[d.from]] {
			broken[c.name[p.goal]] = c.name[p.goal] != ""
			continue
		}
		writes, err := c.step(p, d.from)
		if err == nil {
			err = p.write(writes)
		}
		more, isConflict := errors.AsType[failures](err)
		if err == nil {
			out = append(out, c.path())
		} else if !isConflict {
			return err
		} else if _, err := c.undo(p); err == nil {
			in = append(in, c.path())
		} else {
			failed, broken[c.path()] = append(failed, more...), true
		}
	}
	switch {
	case failed != nil:
		return failed
	case len(in) == 0:
		return nil
	case len(out) == 0:
		return fail("the series is half in: %s has its patches in part, or in another order", in[0])
	}
	return fail("the diff is half in: the change to %s is there, but not the change to %s", some(in), some(out))
}

// mostNames is how many things a message lists.
const mostNames = 3

func some(names []string) string {
	if len(names) > mostNames {
		return strings.Join(names[:mostNames], ", ") + " and more"
	}
	return strings.Join(names, ", ")
}

// read returns nil for a file that does not exist.
func (p *pass) read(name string) (*action.File, error) {
	file, err := action.ReadFile(p.tree, name)
	if action.IsConflict(err) {
		return nil, fail("it is not a regular file").in(name)
	}
	if _, ok := p.first[name]; !ok && err == nil {
		if p.first[name] = (state{}); file != nil {
			p.first[name] = state{sha256.Sum256(file.Content), file.Mode}
		}
	}
	return file, err
}

// mode returns the permissions of a file that has been read.
func (p *pass) mode(name string) fs.FileMode {
	if c, ok := p.tree.Changed(name); ok {
		return c.Mode
	}
	return p.first[name].mode
}

func (p *pass) write(changes []change.Change) error {
	for _, c := range changes {
		p.written += int(c.Content.Size) - p.sizes[c.Path]
		p.sizes[c.Path] = int(c.Content.Size)
		if p.written > maxWritten {
			return fmt.Errorf("the files that the diff changes are over the limit of %d MiB in all; split it, or add large files in a patch set", maxWritten>>20)
		}
		if _, err := p.tree.Apply(c); err != nil {
			return fail("%v", err).in(c.Path)
		}
	}
	return nil
}

// edits returns the changes that the pass made, but for those that a later patch of the series undid.
func (p *pass) edits() []change.Change {
	var edits []change.Change
	for _, name := range slices.Sorted(maps.Keys(p.sizes)) {
		before := p.first[name]
		c, ok := p.tree.Changed(name)
		if !ok || c.Kind == change.Removal { // without ok, a directory has taken the file's place
			if before != (state{}) {
				edits = append(edits, change.Remove(name))
			}
		} else if before != (state{c.Content.SHA256, c.Mode}) {
			if c.Mode == before.mode {
				c.Mode = 0
			}
			edits = append(edits, c)
		}
	}
	return edits
}

func (p *pass) result(outcome action.Outcome, detail string) action.Result {
	result := action.Result{Outcome: outcome, Detail: detail}
	if outcome == action.Already {
		result.Files = slices.Sorted(maps.Keys(p.first))
	}
	if p.fuzzUsed > 0 {
		result.Options = map[string]string{"fuzz": strconv.Itoa(p.fuzzUsed)}
	}
	return result
}
