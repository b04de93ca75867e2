package descriptor

import (
	"bytes"
	"context"
	"encoding/hex"
	"fmt"
	"io"

	"github.com/layerpatch/layerpatch/internal/interruptible"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// Check verifies bytes against their descriptor.
func Check(desc v1.Descriptor, content []byte) error {
	return verify(desc, bytes.NewReader(content).WriteTo)
}

// Copy copies a blob and fails if it is not the one that desc describes.
func Copy(ctx context.Context, dst io.Writer, src io.Reader, desc v1.Descriptor) error {
	err := verify(desc, func(hasher io.Writer) (int64, error) {
		buffer := make([]byte, min(max(desc.Size, 512), 256<<10))
		return io.CopyBuffer(io.MultiWriter(dst, hasher), interruptible.Reader(ctx, io.LimitReader(src, desc.Size+1)), buffer)
	})
	if err != nil {
		return fmt.Errorf("blob %w", err)
	}
	return nil
}

// verify compares what is written with desc. Its errors start with the digest.
func verify(desc v1.Descriptor, writeTo func(io.Writer) (int64, error)) error {
	hasher, err := v1.Hasher(desc.Digest.Algorithm)
	var size int64
	if err == nil {
		size, err = writeTo(hasher)
	}
	switch {
	case err != nil:
		return fmt.Errorf("%s: %w", desc.Digest, err)
	case size > desc.Size:
		return fmt.Errorf("%s is corrupt: it has more than %d bytes", desc.Digest, desc.Size)
	case size < desc.Size:
		return fmt.Errorf("%s is corrupt: it has %d bytes instead of %d", desc.Digest, size, desc.Size)
	}
	if sum := hex.EncodeToString(hasher.Sum(nil)); sum != desc.Digest.Hex {
		return fmt.Errorf("%s is corrupt: its bytes have the digest %s:%s", desc.Digest, desc.Digest.Algorithm, sum)
	}
	return nil
}

// IsInline reports whether a descriptor holds its content, intact, in its data field.
func IsInline(desc v1.Descriptor) bool {
	return int64(len(desc.Data)) == desc.Size && Check(desc, desc.Data) == nil
}
