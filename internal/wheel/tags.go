package wheel

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// A Platform is a CPython 3 on Linux, as far as it decides which wheels run there.
type Platform struct {
	Minor int    // 12 for Python 3.12
	Flags string // of the ABI: "t" without the GIL, "d" for a debug build, "m" before 3.8
	Arch  string // as in wheels' names: "x86_64", "aarch64"
	// Libc is "glibc" or "musl", and LibcMinor is 36 for glibc 2.36, or 2 for musl 1.2.
	// Without Libc, no manylinux or musllinux wheel fits.
	Libc      string
	LibcMinor int
}

func (p Platform) String() string {
	libc := map[string]string{"glibc": fmt.Sprint("glibc 2.", p.LibcMinor), "musl": fmt.Sprint("musl 1.", p.LibcMinor)}[p.Libc]
	return fmt.Sprintf("CPython 3.%d%s on %s with %s", p.Minor, p.Flags, cmp.Or(p.Arch, "an unknown architecture"), cmp.Or(libc, "an unknown C library"))
}

// Tags are the compatibility tags (PEP 425) of the wheels that fit one platform, best first.
type Tags struct {
	Platform
	list []string
	rank map[string]int
}

// Tags lists the platform's tags in the order that pip prefers them.
func (p Platform) Tags() Tags {
	t := Tags{Platform: p, rank: map[string]int{}}
	add := func(python, abi string, platforms ...string) {
		for _, platform := range platforms {
			t.list = append(t.list, python+"-"+abi+"-"+platform)
			t.rank[t.list[len(t.list)-1]] = len(t.list)
		}
	}
	own, platforms, stable := fmt.Sprint("cp3", p.Minor), p.platforms(), "abi3"
	if strings.Contains(p.Flags, "t") {
		stable = "abi3t"
	}
	add(own, own+p.Flags, platforms...)
	if strings.Contains(p.Flags, "d") && p.Minor >= 8 { // a debug build loads the ordinary extensions too
		add(own, own+strings.ReplaceAll(p.Flags, "d", ""), platforms...)
	}
	add(own, stable, platforms...)
	add(own, "none", platforms...)
	for minor := p.Minor - 1; minor >= 2; minor-- {
		add(fmt.Sprint("cp3", minor), stable, platforms...)
	}
	generic := []string{fmt.Sprint("py3", p.Minor), "py3"}
	for minor := p.Minor - 1; minor >= 0; minor-- {
		generic = append(generic, fmt.Sprint("py3", minor))
	}
	for _, python := range generic {
		add(python, "none", platforms...)
	}
	for _, python := range append([]string{own}, generic...) {
		add(python, "none", "any")
	}
	return t
}

// platforms follows PEP 600 for glibc and PEP 656 for musl.
func (p Platform) platforms() []string {
	if p.Arch == "" {
		return nil
	}
	platforms := []string{"linux_" + p.Arch}
	oldest := 17
	if p.Arch == "x86_64" || p.Arch == "i686" {
		oldest = 5
	}
	for minor := p.LibcMinor; minor >= 0; minor-- {
		if p.Libc == "musl" {
			platforms = append(platforms, fmt.Sprintf("musllinux_1_%d_%s", minor, p.Arch))
		} else if p.Libc == "glibc" && minor >= oldest {
			platforms = append(platforms, fmt.Sprintf("manylinux_2_%d_%s", minor, p.Arch))
			if alias, ok := map[int]string{5: "manylinux1_", 12: "manylinux2010_", 17: "manylinux2014_"}[minor]; ok {
				platforms = append(platforms, alias+p.Arch)
			}
		}
	}
	return platforms
}

// Example returns the tag of the newest portable wheel that fits: "cp312-cp312-manylinux_2_36_x86_64".
func (t Tags) Example() string {
	return t.list[max(0, slices.IndexFunc(t.list, func(tag string) bool { return !strings.Contains(tag, "-linux_") }))]
}

// Fits reports whether the wheel runs on the platform.
func (t Tags) Fits(n Name) bool { return t.rankOf(n) <= len(t.list) }

// Compare puts the better of two wheels that fit first: by version, tag and build number.
func (t Tags) Compare(a, b Name) int {
	return cmp.Or(b.Version.Compare(a.Version), cmp.Compare(t.rankOf(a), t.rankOf(b)),
		cmp.Compare(b.build, a.build), cmp.Compare(b.buildRest, a.buildRest))
}

func (t Tags) rankOf(n Name) int {
	best := len(t.list) + 1
	pythons, rest, _ := strings.Cut(n.Tags, "-")
	abis, platforms, _ := strings.Cut(rest, "-")
	for python := range strings.SplitSeq(pythons, ".") {
		for abi := range strings.SplitSeq(abis, ".") {
			for platform := range strings.SplitSeq(platforms, ".") {
				best = min(best, cmp.Or(t.rank[python+"-"+abi+"-"+platform], best))
			}
		}
	}
	return best
}
