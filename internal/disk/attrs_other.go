//go:build !linux && !darwin

package disk

import (
	"io/fs"
	"os"
)

// On Windows a new file takes its access list from its directory.

func copyOwner(*os.File, fs.FileInfo) error { return nil }
func copyXattrs(*os.File, string) error     { return nil }
