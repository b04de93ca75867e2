package store

import (
	"strconv"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
)

func TestTheLedgerIsBoundedAndKeepsWhatIsInUse(t *testing.T) {
	l, shared := newLedger(), blobKey{repository: "shared"}
	l.record(name.Repository{}, shared)
	for i := range 5 * ledgerSize {
		l.record(name.Repository{}, blobKey{repository: strconv.Itoa(i)})
		if _, ok := l.holder(shared); !ok {
			t.Fatalf("forgotten after %d others", i)
		}
	}
	if n := len(l.recent) + len(l.old); n > ledgerSize {
		t.Errorf("holds %d", n)
	}
}
