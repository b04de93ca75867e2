package wheel

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/layerpatch/layerpatch/internal/test/testtool"
)

func TestTagsAreThoseOfPackaging(t *testing.T) {
	ask := testtool.Oracle(t, "testdata/oracle.py")
	testtool.Property(t, func(t *rapid.T) {
		p := Platform{
			Minor: rapid.IntRange(6, 15).Draw(t, "minor"), Flags: rapid.SampledFrom([]string{"", "m", "t"}).Draw(t, "flags"),
			Arch: rapid.SampledFrom([]string{"x86_64", "aarch64", "i686", "armv7l", "ppc64le", "s390x"}).Draw(t, "arch"),
			Libc: rapid.SampledFrom([]string{"glibc", "musl", ""}).Draw(t, "libc"), LibcMinor: rapid.IntRange(0, 42).Draw(t, "version"),
		}
		var theirs []string
		if err := ask(p, &theirs); err != nil {
			t.Fatal(err)
		}
		if ours := p.Tags().list; theirs != nil && !slices.Equal(ours, theirs) {
			t.Fatalf("%s:\nours   %q\ntheirs %q", p, ours, theirs)
		}
	})
}

func TestTheBestWheelComesFirst(t *testing.T) {
	want := []string{
		"a-2-py2.py3-none-any.whl",
		"a-1-10-cp312-cp312-manylinux_2_28_x86_64.whl",
		"a-1-9b-cp312-cp312-manylinux_2_28_x86_64.whl",
		"a-1-cp312-cp312-manylinux_2_28_x86_64.whl",
		"a-1-cp312-cp312-manylinux_2_17_x86_64.manylinux2014_x86_64.whl",
		"a-1-cp38-abi3-manylinux1_x86_64.whl",
		"a-1-py3-none-any.whl",
	}
	unfit := []string{"a-3-cp312-cp312-manylinux_2_34_x86_64.whl", "a-3-cp313-abi3-linux_x86_64.whl", "a-3-py3-none-musllinux_1_2_x86_64.whl", "a-3-py2-none-any.whl"}
	tags := Platform{Minor: 12, Arch: "x86_64", Libc: "glibc", LibcMinor: 31}.Tags()
	var names []Name
	for _, file := range slices.Backward(slices.Concat(want, unfit)) {
		if name, err := ParseName(file); err != nil {
			t.Fatal(err)
		} else if tags.Fits(name) {
			names = append(names, name)
		}
	}
	slices.SortFunc(names, tags.Compare)
	if !slices.EqualFunc(names, want, func(n Name, file string) bool { return n.File == file }) {
		t.Errorf("got %v", names)
	}
}
