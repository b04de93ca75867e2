//go:build !linux && !darwin

package disk

import (
	"io/fs"
	"os"
)

// On Windows a new file takes its access list from its directory.

func ownerOf(fs.FileInfo) (uid, gid int, ok bool)   { return 0, 0, false }
func readXattrs(string) (map[string][]byte, error)  { return nil, nil }
func writeXattrs(*os.File, map[string][]byte) error { return nil }
