package pyenv

import (
	"fmt"
	"testing"

	"github.com/layerpatch/layerpatch/internal/pyspec"
)

// Package install tests the rest of this one, through whole images.

const eggRequires = "a>=1\r\n\r\n[:os_name == 'nt' or os_name == 'java']\nb\n\n[Fast_Path:python_version < '3.9']\nc\n[cli]\nnot one\nd\n"

func TestTheSectionsOfAnEggBecomeMarkers(t *testing.T) {
	var got []string
	for _, r := range parseEggRequires(eggRequires) {
		got = append(got, fmt.Sprint(r, ";", r.Marker))
	}
	if want := `[a>=1; b;os_name == "nt" or os_name == "java" c;python_version < "3.9" and extra == "fast-path" d;extra == "cli"]`; fmt.Sprint(got) != want {
		t.Error(got)
	}
}

func FuzzEggRequires(f *testing.F) {
	f.Add(eggRequires)
	f.Fuzz(func(t *testing.T, text string) {
		for _, r := range parseEggRequires(text) {
			if !pyspec.ValidName(r.Name) {
				t.Fatalf("%q", r.Name)
			}
		}
	})
}
