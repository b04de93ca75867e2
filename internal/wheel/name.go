// Package wheel reads Python's binary distributions. It knows neither indexes nor images.
//
// A wheel is a zip file whose name says what it is and where it runs:
//
//	numpy-2.1.0-cp312-cp312-manylinux_2_17_x86_64.whl
//	name  version  Python ABI  platform
//
// Its files go to site-packages, but for those under NAME.data/{scripts,headers,data}.
// NAME.dist-info has the METADATA, the entry points, and a RECORD of every file's hash.
package wheel

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/layerpatch/layerpatch/internal/pyspec"
)

// A Name is a wheel's file name, taken apart.
type Name struct {
	File    string
	Project string // normalised
	Version pyspec.Version
	// Tags is the end of the name, such as "py2.py3-none-any".
	Tags string

	build     int // or -1
	buildRest string
}

var namePattern = regexp.MustCompile(`^([\w.]+)-([\w.!+]+)(?:-(\d{1,18})([\w.]*))?-([\w.]+-[\w.]+-[\w.]+)\.whl$`)

// ParseName reads a wheel's file name.
func ParseName(file string) (Name, error) {
	const longest = 255 // of any file's name
	m := namePattern.FindStringSubmatch(file)
	if m == nil || len(file) > longest || !pyspec.ValidName(m[1]) {
		return Name{}, fmt.Errorf("%q is not the name of a wheel, such as six-1.17.0-py3-none-any.whl; a renamed wheel needs its old name back", file)
	}
	version, err := pyspec.ParseVersion(m[2])
	if err != nil {
		return Name{}, fmt.Errorf("%s: %w", file, err)
	}
	build, _ := strconv.Atoi(cmp.Or(m[3], "-1")) // the pattern has made sure
	return Name{File: file, Project: pyspec.Normalize(m[1]), Version: version, Tags: strings.ToLower(m[5]), build: build, buildRest: m[4]}, nil
}
