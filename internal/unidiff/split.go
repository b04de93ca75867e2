package unidiff

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/layerpatch/layerpatch/internal/unidiff/mbox"
)

// A section is the part of a diff that concerns one file, tidied for go-gitdiff.
// That library skips whatever it does not know, and keeps no line numbers. So
// the text is split here first, and nothing that carries a change is skipped.
type section struct {
	line   int
	header []string // without line ends
	body   []string // with them

	// A change that diff only mentions has a path and no header.
	path, unsupported string
	omitted           bool
}

var (
	gitHeaderLine = regexp.MustCompile(`^((old|new|deleted file|new file) mode|(copy|rename) (from|to)|(dis)?similarity index|index) `)
	hunkHeader    = regexp.MustCompile(`^@@ -\d{1,9}(?:,(\d{1,9}))? \+\d{1,9}(?:,(\d{1,9}))? @@`)
	binaryBlock   = regexp.MustCompile(`^(literal|delta) \d+$`)
	filesDiffer   = regexp.MustCompile(`^(?:Binary files|Files|Symbolic links) (.+) and (.+) differ$`)
	onlyIn        = regexp.MustCompile(`^Only in (.+?): (.+)$`)
	notCompared   = regexp.MustCompile(`^(?:Common subdirectories: .+ and (.+)|File .+ is an? [a-z ]+ while file (.+) is an? [a-z ]+)$`)
	hgBinary      = regexp.MustCompile(`^Binary file (.+) has changed$`)
)

const noData = `the diff says that the file differs, but not how; make it with "git diff --binary"`

type splitter struct {
	lines  []string
	pos    int
	offset int // the lines that come before these in the user's file
}

func splitSections(m mbox.Message) ([]section, error) {
	text := m.Body
	if !strings.HasSuffix(text, "\n") {
		text += "\n"
	}
	s := splitter{lines: slices.Collect(strings.Lines(text)), offset: m.Offset}
	var sections []section
	inMessage := m.Subject != "" // a commit's message may well say "Only in Python 3.12: …"
	for s.pos < len(s.lines) {
		line := s.at(s.pos)
		inMessage = inMessage && line != "---" && len(sections) == 0
		if strings.HasPrefix(line, "diff --git ") || s.namesAt(s.pos) {
			sec, err := s.section()
			if err != nil {
				return nil, err
			}
			sections = append(sections, sec)
			continue
		}
		if err := s.checkProse(line); err != nil {
			return nil, err
		}
		if sec := mentioned(line); sec.path != "" && (!sec.omitted || !inMessage) {
			sec.line = s.number(s.pos)
			sections = append(sections, sec)
		}
		s.pos++
	}
	return sections, nil
}

// at returns a line without its end, or the byte order mark that joining files leaves.
func (s *splitter) at(i int) string {
	if i < 0 || i >= len(s.lines) {
		return ""
	}
	return strings.TrimPrefix(chomp(s.lines[i]), bom)
}

func (s *splitter) number(i int) int { return s.offset + i + 1 }

func (s *splitter) errorf(i int, format string, args ...any) error {
	return fmt.Errorf("line %d: %s", s.number(i), fmt.Sprintf(format, args...))
}

// nonBlank returns the first line from i on that is not blank.
func (s *splitter) nonBlank(i int) int {
	for i < len(s.lines) && trimEnd(s.lines[i]) == "" {
		i++
	}
	return i
}

// namesAt reports whether a "---" and a "+++" line start at i.
func (s *splitter) namesAt(i int) bool {
	return strings.HasPrefix(s.at(i), "--- ") && strings.HasPrefix(s.at(s.nonBlank(i+1)), "+++ ")
}

func (s *splitter) checkProse(line string) error {
	switch {
	case strings.HasPrefix(line, "diff --cc "), strings.HasPrefix(line, "diff --combined "):
		return s.errorf(s.pos, `a combined diff of a merge cannot be applied; use "git diff" against one parent`)
	case strings.HasPrefix(line, "***************") && strings.HasPrefix(s.at(s.pos-2), "*** "):
		return s.errorf(s.pos-2, `this is a context diff; make a unified one, with "diff -u"`)
	case strings.HasPrefix(line, "@@ -"):
		return s.errorf(s.pos, `a hunk that follows no "---" and "+++" lines, and no complete hunk`)
	}
	return nil
}

// mentioned returns the change that a line of "diff -r" reports without its data, if it does.
func mentioned(line string) section {
	omitted := func(name, why string) section {
		for name = path.Clean(name); strings.HasPrefix(name, "../"); {
			name = name[len("../"):]
		}
		// Python makes its caches anew, so a diff loses nothing by leaving one out.
		if slices.Contains(strings.Split(name, "/"), "__pycache__") {
			return section{}
		}
		return section{path: name, unsupported: why, omitted: true}
	}
	if m := filesDiffer.FindStringSubmatch(line); m != nil {
		return section{path: oneName(plainNames(m[1], m[2])), unsupported: noData}
	}
	if m := hgBinary.FindStringSubmatch(line); m != nil {
		return omitted(m[1], noData)
	}
	if m := onlyIn.FindStringSubmatch(line); m != nil {
		return omitted(m[1]+"/"+m[2], `the diff says that this is on one side only, but lacks its content; make it with "diff -ruN"`)
	}
	if m := notCompared.FindStringSubmatch(line); m != nil {
		return omitted(m[1]+m[2], `the diff says that it did not compare this; make it with "git diff --no-index"`)
	}
	return section{}
}

// take moves past the next line that is not blank, and returns it.
func (s *splitter) take() string {
	s.pos = s.nonBlank(s.pos) + 1
	return s.at(s.pos - 1)
}

func (s *splitter) peek() string { return s.at(s.nonBlank(s.pos)) }

func (s *splitter) section() (section, error) {
	sec := section{line: s.number(s.pos)}
	start := s.pos
	if !s.namesAt(s.pos) {
		sec.header = append(sec.header, s.take())
		for gitHeaderLine.MatchString(s.peek()) {
			sec.header = append(sec.header, s.take())
		}
	}
	switch next := s.peek(); {
	case s.namesAt(s.nonBlank(s.pos)):
		sec.header = append(sec.header, s.take(), s.take())
		// Git ends its own lines in LF, so a CR there was added to every line.
		crlf := strings.HasSuffix(s.lines[start], "\r\n") || strings.HasSuffix(s.lines[s.pos-1], "\r\n")
		return sec, s.hunks(&sec, crlf)
	case strings.HasPrefix(next, "--- "):
		return sec, s.errorf(s.nonBlank(s.pos), `no "+++" line follows; is the diff cut short?`)
	case next == "GIT binary patch":
		sec.header = append(sec.header, s.take())
		for binaryBlock.MatchString(s.peek()) {
			for s.pos = s.nonBlank(s.pos); s.at(s.pos) != ""; s.pos++ {
				sec.body = append(sec.body, s.at(s.pos)+"\n")
			}
			sec.body = append(sec.body, "\n")
		}
	case filesDiffer.MatchString(next):
		s.take()
		sec.unsupported = noData
	}
	return sec, nil
}

func (s *splitter) hunks(sec *section, crlf bool) error {
	for len(sec.body) == 0 || strings.HasPrefix(s.peek(), "@@") {
		header := s.take()
		m := hunkHeader.FindStringSubmatch(header)
		if m == nil {
			return s.errorf(min(s.pos, len(s.lines))-1, `expected a hunk header like "@@ -1,7 +1,8 @@"; is the diff cut short?`)
		}
		sec.body = append(sec.body, header+"\n")
		if err := s.hunkLines(sec, lineCount(m[1]), lineCount(m[2]), crlf); err != nil {
			return err
		}
	}
	// Changed lines after a hunk's stated length are a slip made by hand.
	for i := s.pos; i < len(s.lines) && !strings.HasPrefix(s.at(i), "--"); i++ {
		if c := s.lines[i][0]; c == '+' || c == '-' {
			return s.errorf(i, "the hunk above has more lines than its header says")
		} else if c != ' ' && s.at(i) != "" {
			break
		}
	}
	return nil
}

func lineCount(digits string) int {
	if n, err := strconv.Atoi(digits); err == nil {
		return n
	}
	return 1 // a range may leave its length out
}

func (s *splitter) hunkLines(sec *section, oldLines, newLines int, crlf bool) error {
	header := s.pos - 1
	for ; oldLines > 0 || newLines > 0 || strings.HasPrefix(s.at(s.pos), `\ `); s.pos++ {
		if s.pos == len(s.lines) {
			return s.errorf(header, "the hunk has fewer lines than its header says; is the diff cut short?")
		}
		line := s.lines[s.pos]
		if crlf {
			line = ToLF(line)
		}
		if chomp(line) == "" {
			line = " " + line
		}
		if line[0] == ' ' || line[0] == '-' {
			oldLines--
		}
		if line[0] == ' ' || line[0] == '+' {
			newLines--
		}
		if oldLines < 0 || newLines < 0 || strings.IndexByte(` -+\`, line[0]) < 0 {
			return s.errorf(s.pos, "this does not fit the hunk that starts on line %d; was the diff cut, wrapped or edited?", s.number(header))
		}
		sec.body = append(sec.body, line)
	}
	return nil
}
