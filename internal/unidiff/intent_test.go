//go:build unix

package unidiff

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/layerpatch/layerpatch/internal/action"
	"github.com/layerpatch/layerpatch/internal/action/actiontest"
)

// A program is a list of functions, many of them twins. A fix changes one line
// of one function, so what its author meant is known in any version of the program.
type program []function

type function struct {
	name string
	body []string
}

const (
	faultyLine = "    data = parse(text)\n"
	fixedLine  = "    data = parse_safely(text)\n"
)

func (p program) String() string {
	var text strings.Builder
	for _, f := range p {
		fmt.Fprintf(&text, "def %s(text):\n%s\n\n", f.name, strings.Join(f.body, ""))
	}
	return text.String()
}

func statement(r *rand.Rand) string { return fmt.Sprintf("    text = step%d(text)\n", r.IntN(1e6)) }

// grow adds a function, which is as likely as not a twin of another, with or without the fault.
func (p program) grow(r *rand.Rand) program {
	f := function{name: fmt.Sprint("f", r.IntN(1e9))}
	if len(p) > 0 && r.IntN(2) == 0 {
		f.body = slices.Clone(p[r.IntN(len(p))].body)
		if i := slices.Index(f.body, faultyLine); i >= 0 && r.IntN(2) == 0 {
			f.body[i] = fixedLine
		}
	} else {
		for range 3 + r.IntN(8) {
			f.body = append(f.body, statement(r))
		}
		f.body[r.IntN(len(f.body))] = faultyLine
	}
	return slices.Insert(slices.Clone(p), r.IntN(len(p)+1), f)
}

// drift returns another version: functions come and go, and lines are reworded.
func (p program) drift(r *rand.Rand) program {
	p = slices.Clone(p)
	for range r.IntN(4) {
		switch i := r.IntN(len(p)); r.IntN(5) {
		case 0:
			p = slices.Delete(p, i, i+1)
		case 1, 2:
			p[i].body = slices.Clone(p[i].body)
			p[i].body[r.IntN(len(p[i].body))] = statement(r)
		default:
			p = p.grow(r)
		}
	}
	return p
}

// fix returns the program as the author wants it, if the function has the fault.
func (p program) fix(name string) (program, bool) {
	p = slices.Clone(p)
	for i, f := range p {
		if at := slices.Index(f.body, faultyLine); f.name == name && at >= 0 {
			p[i].body = slices.Replace(slices.Clone(f.body), at, at+1, fixedLine)
			return p, true
		}
	}
	return p, false
}

// Real git makes each diff, and "git apply" sets the bar for what must be taken.
func TestAHunkLandsWhereItsAuthorMeant(t *testing.T) {
	type trial struct {
		target program
		name   string
	}
	files, trials := map[string]string{}, map[string]trial{}
	for seed := range uint64(1000) {
		r := rand.New(rand.NewPCG(seed, 3))
		var base program
		for range 4 + r.IntN(4) {
			base = base.grow(r)
		}
		name, file := base[r.IntN(len(base))].name, fmt.Sprintf("m%d.py", seed)
		if fixed, ok := base.fix(name); ok {
			target := base.drift(r)
			files["a/"+file], files["b/"+file], files["target/"+file] = base.String(), fixed.String(), target.String()
			trials[file] = trial{target, name}
		}
	}
	dir := writeFiles(t, files)
	all, _ := tool(t, dir, "", "git", "diff", "--no-index", "--no-prefix", "a", "b")
	all = regexp.MustCompile(`(?m)^(index|diff) .*\n`).ReplaceAllString(all, "") // the lines alone must do
	_, _ = tool(t, filepath.Join(dir, "target"), all, "git", "apply", "--reject")
	byGit := readTree(t, filepath.Join(dir, "target"))

	var gitRight, gitWrong, refused int
	for _, rest := range strings.Split(all, "--- a/")[1:] {
		file, _, _ := strings.Cut(rest, "\n")
		diff, c := strings.ReplaceAll("--- a/"+rest, file, "m.py"), trials[file]
		meant, fixable := c.target.fix(c.name)
		got, result := actiontest.Run(t, mustParse(t, diff), oneFile(c.target.String()))
		if result.Outcome == action.Already || result.Outcome == action.Applied && string(got["m.py"].Data) != meant.String() {
			t.Errorf("%s is wrongly %s:\n%s\n%s", file, result.Outcome, diff, c.target)
		}
		switch theirs := string(byGit[file].Data); {
		case fixable && theirs == meant.String():
			if gitRight++; result.Outcome != action.Applied {
				refused++
				t.Logf("%s: %s", file, result.Detail)
			}
		case theirs != c.target.String():
			gitWrong++
		}
		if _, again := actiontest.Run(t, mustParse(t, diff), got); result.Outcome == action.Applied && again.Outcome != action.Already {
			t.Errorf("%s: a second run gives %s: %s", file, again.Outcome, again.Detail)
		}
	}
	t.Logf("git is right %d times, of which we refuse %d, and wrong %d times", gitRight, refused, gitWrong)
	if gitRight < 500 || gitWrong < 10 || refused*100 > gitRight {
		t.Error("too many are refused, or the trials are too easy")
	}
}
