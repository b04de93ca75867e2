package blobtar

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/layerpatch/layerpatch/internal/test/testimage"
	"github.com/layerpatch/layerpatch/internal/test/testtool"
)

// transcript lists what a reader makes of a tar, reading only the start of each file.
func transcript(next func() (*tar.Header, error), content io.Reader) (lines []string) {
	for {
		h, err := next()
		var start []byte
		if err == nil {
			start, err = io.ReadAll(io.LimitReader(content, 600))
		}
		if err != nil {
			return append(lines, err.Error())
		}
		lines = append(lines, fmt.Sprintf("%c %q %q %d %v %v %q", h.Typeflag, h.Name, h.Linkname, h.Size, h.ModTime.UnixNano(), []any{h.Mode & 0o7777, h.Uid, h.Gid, h.Uname, h.Gname, h.PAXRecords}, start))
	}
}

func agreesWithArchiveTar(tb rapid.TB, data []byte) {
	tb.Helper()
	theirs := tar.NewReader(bytes.NewReader(data))
	want := transcript(func() (*tar.Header, error) { return nextHeader(theirs) }, theirs)
	for _, chunkSize := range []int{len(data) + 1, 1300} {
		rest := bytes.NewBuffer(data)
		ours := &Reader{stream: &stream{next: func() ([]byte, error) {
			if rest.Len() == 0 {
				return nil, io.EOF
			}
			return rest.Next(chunkSize), nil
		}}}
		if got := transcript(ours.Next, ours); !slices.Equal(got, want) {
			tb.Fatalf("got\n%q, want\n%q", got, want)
		}
	}
}

func sampleTar(format tar.Format) []byte {
	list := []testimage.Entry{
		testimage.Dir("d").With(0o2755, 1, 2), testimage.File("d/a", strings.Repeat("seven b", 100)), testimage.Symlink("l", "d/a"), testimage.Hardlink("h", "d/a"),
		testimage.File(strings.Repeat("long/", 30)+"name", "x"), testimage.File("empty", ""),
	}
	for i := range list {
		list[i].Format, list[i].Uname = format, fmt.Sprint("user", i/2)
	}
	return testimage.Tar(list...)
}

// mendChecksums lets damage get past the first check.
func mendChecksums(data []byte) []byte {
	for block := range slices.Chunk(data, tarBlock) {
		if len(block) == tarBlock && string(block[257:262]) == "ustar" {
			copy(block[148:], "        ")
			sum := 0
			for _, c := range block {
				sum += int(c)
			}
			copy(block[148:], fmt.Sprintf("%06o\x00", sum))
		}
	}
	return data
}

func TestDamagedTarsReadAsInArchiveTar(t *testing.T) {
	testtool.Property(t, func(t *rapid.T) {
		whole := sampleTar(rapid.SampledFrom([]tar.Format{tar.FormatUSTAR, tar.FormatGNU}).Draw(t, "format"))
		agreesWithArchiveTar(t, whole[:rapid.IntRange(0, len(whole)).Draw(t, "length")])
		for range 20 {
			data := slices.Clone(whole)
			data[tarBlock*rapid.IntRange(0, 6).Draw(t, "block")+rapid.IntRange(100, 360).Draw(t, "offset")] = rapid.SampledFrom([]byte("\x00 0178\x80gxLS")).Draw(t, "byte")
			agreesWithArchiveTar(t, data)
			agreesWithArchiveTar(t, mendChecksums(data))
		}
	})
}

func TestSparseFilesReadAsInArchiveTar(t *testing.T) {
	program, work := testtool.Need(t, "tar"), t.TempDir()
	for _, name := range []string{"a", "holes", "z"} {
		must(t, os.WriteFile(filepath.Join(work, name), []byte(name), 0o644))
	}
	must(t, os.Truncate(filepath.Join(work, "holes"), 1<<20))
	for _, format := range []string{"gnu", "pax"} {
		data, err := exec.CommandContext(t.Context(), program, "--create", "--sparse", "--format", format, "--directory", work, "a", "holes", "z").Output()
		if err != nil {
			t.Skip("not GNU tar: ", err)
		}
		agreesWithArchiveTar(t, data)
	}
}

func FuzzTar(f *testing.F) {
	f.Add(sampleTar(tar.FormatUSTAR))
	f.Add(sampleTar(tar.FormatGNU))
	f.Add(testimage.Tar(testimage.File("a", "text").Xattr("user.k", "v"), testimage.File("b", "")))
	f.Fuzz(func(t *testing.T, data []byte) { agreesWithArchiveTar(t, mendChecksums(slices.Clone(data))) })
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}
