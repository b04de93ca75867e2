// Package testwheel builds wheels for tests, and serves them as a package index.
package testwheel

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Files returns what a wheel of this file name holds: the given files, where
// "INFO/" and "DATA/" stand for its .dist-info and .data, and true records.
// fields are further lines of METADATA.
func Files(name string, files map[string]string, fields ...string) map[string]string {
	parts := strings.SplitN(strings.TrimSuffix(name, ".whl"), "-", 3)
	stem := parts[0] + "-" + parts[1]
	all := map[string]string{
		stem + ".dist-info/WHEEL":    fmt.Sprintf("Wheel-Version: 1.0\nRoot-Is-Purelib: %t\nTag: %s\n", strings.HasSuffix(name, "-any.whl"), parts[2]),
		stem + ".dist-info/METADATA": fmt.Sprintf("Metadata-Version: 2.1\nName: %s\nVersion: %s\n%s\n", parts[0], parts[1], strings.Join(fields, "\n")),
	}
	expand := strings.NewReplacer("INFO/", stem+".dist-info/", "DATA/", stem+".data/")
	for file, content := range files {
		all[expand.Replace(file)] = content
	}
	var record strings.Builder
	for _, file := range slices.Sorted(maps.Keys(all)) {
		sum := sha256.Sum256([]byte(all[file]))
		fmt.Fprintf(&record, "\"%s\",sha256=%s,%d\n", file, base64.RawURLEncoding.EncodeToString(sum[:]), len(all[file]))
	}
	all[stem+".dist-info/RECORD"] = record.String() + stem + ".dist-info/RECORD,,\n"
	return all
}

// Zip packs files. Those that start with "#!" are executable.
func Zip(files map[string]string) []byte {
	var packed bytes.Buffer
	archive := zip.NewWriter(&packed)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		header := &zip.FileHeader{Name: name, Method: zip.Deflate}
		if header.SetMode(0o644); strings.HasPrefix(files[name], "#!") {
			header.SetMode(0o755)
		}
		w, _ := archive.CreateHeader(header) // all of it goes to memory
		_, _ = w.Write([]byte(files[name]))
	}
	archive.Close()
	return packed.Bytes()
}

// Write saves a wheel with [Files] in dir, and returns its path.
func Write(dir, name string, files map[string]string, fields ...string) string {
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, Zip(Files(name, files, fields...)), 0o644); err != nil {
		panic(err)
	}
	return path
}
