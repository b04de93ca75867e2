package patch

import (
	"bytes"
	"sync"
	"testing"

	"github.com/layerpatch/layerpatch/internal/deflate"
)

func TestATarIsCompressedOnceWhileItIsInUse(t *testing.T) {
	var cache layerCache
	tar := []byte("in use")
	got := make([]*compressedTar, 2*layersKept)
	var calls sync.WaitGroup
	for i := range got {
		calls.Go(func() { got[i] = cache.compress(tar) })
	}
	calls.Wait()
	for i, each := range got {
		other := []byte{byte(i)}
		if !bytes.Equal(cache.compress(other).gzip, deflate.Gzip(other)) {
			t.Errorf("tar %d has another's bytes", i)
		}
		if each != cache.compress(tar) {
			t.Errorf("call %d compressed on its own", i)
		}
	}
	if len(cache.kept) != layersKept {
		t.Errorf("%d are kept", len(cache.kept))
	}
}
