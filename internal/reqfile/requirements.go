package reqfile

import (
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/google/shlex"
	"github.com/spf13/pflag"

	"github.com/layerpatch/layerpatch/internal/pyindex"
	"github.com/layerpatch/layerpatch/internal/usertext"
)

// AddRequirements takes a requirements file, with the files that it includes.
func (l *List) AddRequirements(name string) error {
	r := reader{list: l, room: MaxSize}
	first := len(l.Entries)
	if err := r.file(name, false); err != nil {
		return err
	}
	if r.lines == 0 {
		return fmt.Errorf("%s has no requirement", name)
	}
	if !r.hashed {
		return nil
	}
	l.Complete = true
	for _, e := range l.Entries[first:] {
		if e.Hashes == nil && (!e.Direct || !e.Wheels[0].Hash.IsStrong()) || !e.Direct && !e.Range.IsPin() {
			return fmt.Errorf("%s: the file has hashes, so %s needs both == and --hash, as it would for pip", name, e.Name)
		}
	}
	return nil
}

type reader struct {
	list   *List
	open   []string // the files that include the present one
	room   int      // for further bytes
	lines  int
	hashed bool
}

const fileCost = 4096 // counted for each file, so that empty ones cannot include each other without end

func (r *reader) file(name string, constraints bool) error {
	if name = filepath.Clean(name); slices.Contains(r.open, name) {
		return fmt.Errorf("%s includes itself", name)
	}
	text, err := usertext.ReadFile(name, MaxSize)
	if err != nil {
		return err
	}
	if r.room -= max(len(text), fileCost); r.room < 0 {
		return fmt.Errorf("the requirements files together are over the limit of %d MiB", MaxSize>>20)
	}
	r.open = append(r.open, name)
	defer func() { r.open = r.open[:len(r.open)-1] }()
	for number, line := range logicalLines(string(text)) {
		r.lines++
		if err := r.line(line, filepath.Dir(name), constraints); err != nil {
			return fmt.Errorf("%s:%d: %w", name, number, err)
		}
	}
	return nil
}

var (
	comment  = regexp.MustCompile(`(^|\s)#.*`)
	variable = regexp.MustCompile(`\$\{[A-Z0-9_]+\}`)
	option   = regexp.MustCompile(`(^|\s)-`)
	newlines = strings.NewReplacer("\r\n", "\n", "\r", "\n")
)

// logicalLines joins continued lines, drops comments and expands ${VARIABLES}, in pip's order.
// Each line comes with the number of its first part.
func logicalLines(text string) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		var parts []string
		for i, part := range strings.Split(newlines.Replace(text)+"\n", "\n") {
			if strings.HasPrefix(strings.TrimSpace(part), "#") {
				part = ""
			}
			parts = append(parts, strings.TrimRight(part, `\`))
			if strings.HasSuffix(part, `\`) {
				continue
			}
			line := strings.TrimSpace(comment.ReplaceAllString(strings.Join(parts, ""), ""))
			if line != "" && !yield(i+2-len(parts), variable.ReplaceAllStringFunc(line, expand)) {
				return
			}
			parts = parts[:0]
		}
	}
}

func expand(reference string) string {
	if value := os.Getenv(strings.Trim(reference, "${}")); value != "" {
		return value
	}
	return reference
}

// options are those of one line.
type options struct {
	pyindex.Sources
	requirements, constraints, editable, hashes, noBinary []string
	pre, requireHashes                                    bool
}

func parseOptions(text string) (o options, err error) {
	if text == "" {
		return o, nil
	}
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.StringVarP(&o.IndexURL, "index-url", "i", "", "")
	flags.StringArrayVar(&o.ExtraIndexURLs, "extra-index-url", nil, "")
	flags.StringArrayVarP(&o.FindLinks, "find-links", "f", nil, "")
	flags.BoolVar(&o.NoIndex, "no-index", false, "")
	flags.StringArrayVar(&o.TrustedHosts, "trusted-host", nil, "")
	flags.StringArrayVarP(&o.requirements, "requirement", "r", nil, "")
	flags.StringArrayVarP(&o.constraints, "constraint", "c", nil, "")
	flags.StringArrayVarP(&o.editable, "editable", "e", nil, "")
	flags.StringArrayVar(&o.hashes, "hash", nil, "")
	flags.StringSliceVar(&o.noBinary, "no-binary", nil, "")
	flags.BoolVar(&o.pre, "pre", false, "")
	flags.BoolVar(&o.requireHashes, "require-hashes", false, "")
	// These only matter where source code is built.
	flags.Bool("prefer-binary", false, "")
	flags.String("only-binary", "", "")
	flags.String("use-feature", "", "")
	flags.StringP("config-settings", "C", "", "")

	words, err := shlex.Split(text)
	if err != nil {
		return o, errors.New("a quote is not closed, or a backslash is not the last character of its line")
	}
	if err = flags.Parse(words); err == nil && flags.NArg() > 0 {
		err = errors.New("only options may follow an option; put each requirement on a line of its own")
	}
	return o, err
}

func (r *reader) line(line, dir string, isConstraint bool) error {
	requirement, rest := line, ""
	if at := option.FindStringIndex(line); at != nil {
		requirement, rest = line[:at[0]], line[at[0]:]
	}
	o, err := parseOptions(rest)
	switch {
	case err != nil:
		return err
	case o.editable != nil:
		return NeedsBuild(private.ReplaceAllString(o.editable[0], "$1"))
	case len(o.noBinary) > 0 && o.noBinary[0] != ":none:":
		return errors.New("--no-binary asks for a build, and layerpatch installs only wheels")
	case requirement != "":
		return r.requirement(requirement, dir, o.hashes, isConstraint)
	case o.hashes != nil:
		return errors.New("--hash follows no requirement; the line before it may lack its backslash")
	}
	for i, links := range o.FindLinks {
		if _, err := os.Stat(filepath.Join(dir, links)); err == nil && !filepath.IsAbs(links) {
			o.FindLinks[i] = filepath.Join(dir, links)
		}
	}
	r.list.Sources, r.list.Pre, r.hashed = r.list.Sources.With(o.Sources), r.list.Pre || o.pre, r.hashed || o.requireHashes
	for i, name := range slices.Concat(o.requirements, o.constraints) {
		if pyindex.IsURL(name) {
			return errors.New("-r and -c take a file, not a URL; download it first")
		} else if !filepath.IsAbs(name) {
			name = filepath.Join(dir, name)
		}
		if err := r.file(name, i >= len(o.requirements)); err != nil {
			return err
		}
	}
	return nil
}

func (r *reader) requirement(text, dir string, digests []string, isConstraint bool) error {
	var hashes []pyindex.Hash
	for _, digest := range digests {
		algorithm, digits, _ := strings.Cut(digest, ":")
		h, err := pyindex.ParseHash(algorithm, digits)
		if err != nil {
			return err
		} else if !h.IsStrong() {
			return fmt.Errorf("--hash takes sha256, sha384 or sha512, not %s", h.Algorithm)
		}
		hashes, r.hashed = append(hashes, h), true
	}
	// pip looks for a wheel from the working directory, and not from the file's.
	e, err := parseEntry(text, "", hashes)
	if err == nil && e.Direct && e.Wheels[0].Path != "" {
		if _, missing := os.Stat(e.Wheels[0].Path); missing != nil {
			e, err = parseEntry(text, dir, hashes)
		}
	}
	switch {
	case err != nil:
		return err
	case !isConstraint:
		r.list.Entries = append(r.list.Entries, e)
	case e.Direct || e.Extras != nil || hashes != nil:
		return fmt.Errorf("the constraint on %s may have only versions and a marker", e.Name)
	default:
		r.list.Constraints = append(r.list.Constraints, e.Requirement)
	}
	return nil
}
