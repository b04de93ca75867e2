package pyspec

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
)

// A Version is a PEP 440 version, such as 2.8.0a0+nv25.5.
type Version struct {
	epoch   int64
	release []int64
	phase   string // "a", "b", "rc", or "" for a final release
	pre     int64
	post    int64 // or absent
	dev     int64 // or absent
	local   []string
}

const absent = -1

var versionPattern = regexp.MustCompile(`^v?(?:(\d+)!)?(\d+(?:\.\d+)*)` +
	`(?:[-_.]?(alpha|a|beta|b|preview|pre|c|rc)[-_.]?(\d*))?` +
	`(?:-(\d+)|[-_.]?(post|rev|r)[-_.]?(\d*))?` +
	`(?:[-_.]?(dev)[-_.]?(\d*))?` +
	`(?:\+([a-z0-9]+(?:[-_.][a-z0-9]+)*))?$`)

var phases = map[string]string{"alpha": "a", "beta": "b", "preview": "rc", "pre": "rc", "c": "rc"}

// ParseVersion reads any spelling of a version.
func ParseVersion(text string) (Version, error) {
	m := versionPattern.FindStringSubmatch(strings.ToLower(strings.TrimSpace(text)))
	valid := m != nil
	number := func(digits string) int64 {
		n, err := strconv.ParseInt(cmp.Or(digits, "0"), 10, 64)
		valid = valid && err == nil
		return n
	}
	v := Version{post: absent, dev: absent}
	if valid {
		v.epoch, v.phase, v.pre = number(m[1]), cmp.Or(phases[m[3]], m[3]), number(m[4])
		for digits := range strings.SplitSeq(m[2], ".") {
			v.release = append(v.release, number(digits))
		}
		if m[5]+m[6] != "" {
			v.post = number(m[5] + m[7])
		}
		if m[8] != "" {
			v.dev = number(m[9])
		}
		for part := range strings.FieldsFuncSeq(m[10], func(r rune) bool { return strings.ContainsRune("-_.", r) }) {
			if isNumber(part) {
				part = cmp.Or(strings.TrimLeft(part, "0"), "0")
			}
			v.local = append(v.local, part)
		}
	}
	if !valid {
		return Version{}, fmt.Errorf("%q is not a version", text)
	}
	return v, nil
}

func isNumber(text string) bool { return strings.Trim(text, "0123456789") == "" }

// String returns the normal spelling. That of the zero Version is empty.
func (v Version) String() string {
	if v.IsZero() {
		return ""
	}
	var b strings.Builder
	if v.epoch != 0 {
		fmt.Fprintf(&b, "%d!", v.epoch)
	}
	for i, n := range v.release {
		if i > 0 {
			b.WriteByte('.')
		}
		b.WriteString(strconv.FormatInt(n, 10))
	}
	if v.phase != "" {
		fmt.Fprintf(&b, "%s%d", v.phase, v.pre)
	}
	if v.post != absent {
		fmt.Fprintf(&b, ".post%d", v.post)
	}
	if v.dev != absent {
		fmt.Fprintf(&b, ".dev%d", v.dev)
	}
	if v.IsLocal() {
		b.WriteString("+" + strings.Join(v.local, "."))
	}
	return b.String()
}

// IsZero reports whether v is the zero Version, which stands for an unknown one and is in no range.
func (v Version) IsZero() bool { return v.release == nil }

// IsLocal reports whether v has a label such as +cu128, which marks a build that PyPI does not have.
func (v Version) IsLocal() bool { return v.local != nil }

// IsPrerelease reports whether v is an alpha, beta, candidate or development release.
func (v Version) IsPrerelease() bool { return v.phase != "" || v.dev != absent }

// Release returns the release that v is a build of: 2.8.0 for 2.8.0a0+nv25.5. A post-release is one of its own.
func (v Version) Release() Version {
	return Version{epoch: v.epoch, release: v.release, post: v.post, dev: absent}
}

// Part returns one number of the release: Part(1) of 3.12.4 is 12. Those past the end are 0.
func (v Version) Part(i int) int64 {
	if i < len(v.release) {
		return v.release[i]
	}
	return 0
}

// Compare orders versions. 1.0 and 1.0.0 are equal.
func (v Version) Compare(w Version) int {
	return cmp.Or(v.comparePublic(w), compareLocal(v.local, w.local))
}

func (v Version) comparePublic(w Version) int {
	return cmp.Or(v.compareRelease(w, max(len(v.release), len(w.release))),
		cmp.Compare(v.phaseRank(), w.phaseRank()), cmp.Compare(v.pre, w.pre),
		cmp.Compare(v.post, w.post), cmp.Compare(v.devRank(), w.devRank()))
}

// compareRelease compares the epochs and the first n numbers.
func (v Version) compareRelease(w Version, n int) int {
	order := cmp.Compare(v.epoch, w.epoch)
	for i := 0; order == 0 && i < n; i++ {
		order = cmp.Compare(v.Part(i), w.Part(i))
	}
	return order
}

// phaseRank sorts 1.0.dev0 before 1.0a0, and 1.0 after 1.0rc0.
func (v Version) phaseRank() string {
	if v.phase == "" && (v.post != absent || v.dev == absent) {
		return "z"
	}
	return v.phase
}

func (v Version) devRank() uint64 {
	if v.dev == absent {
		return math.MaxUint64
	}
	return uint64(v.dev)
}

// compareLocal sorts words before numbers, and a label before its extensions.
func compareLocal(a, b []string) int {
	rank := func(part string) int {
		if isNumber(part) {
			return len(part)
		}
		return 0
	}
	for i := range min(len(a), len(b)) {
		if order := cmp.Or(cmp.Compare(rank(a[i]), rank(b[i])), cmp.Compare(a[i], b[i])); order != 0 {
			return order
		}
	}
	return cmp.Compare(len(a), len(b))
}
