package layer

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"time"
)

const noteSuffix = ".note.scan"

// SetNote keeps a few bytes under a key in the cache, where they are pruned as scans are.
// A note that cannot be written is merely missing later.
func (s *Scanner) SetNote(key string, note []byte) {
	root, err := s.cache.open()
	if err != nil {
		return
	}
	defer root.Close()
	draft, sum := "layerpatch-"+rand.Text()+draftSuffix, sha256.Sum256(note)
	if root.WriteFile(draft, append(sum[:], note...), 0o600) != nil || root.Rename(draft, noteName(key)) != nil {
		_ = root.Remove(draft)
	}
}

// Note returns what SetNote was given, or nil if that is gone or damaged.
func (s *Scanner) Note(key string) []byte {
	root, err := s.cache.open()
	if err != nil {
		return nil
	}
	defer root.Close()
	stored, err := fs.ReadFile(root.FS(), noteName(key))
	if err != nil || len(stored) < sha256.Size || sha256.Sum256(stored[sha256.Size:]) != [sha256.Size]byte(stored) {
		return nil
	}
	_ = root.Chtimes(noteName(key), time.Time{}, time.Now()) // a read-only cache is still good to read
	return stored[sha256.Size:]
}

func noteName(key string) string { return fmt.Sprintf("%x%s", sha256.Sum256([]byte(key)), noteSuffix) }
