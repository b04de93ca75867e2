// Library does what "layerpatch apply SRC DST" does, with package patch and go-containerregistry.
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/layerpatch/layerpatch/patch"
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: library SRC DST")
	}
	if err := apply(context.Background(), os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

func apply(ctx context.Context, from, to string) error {
	src, err := name.ParseReference(from)
	if err != nil {
		return err
	}
	dst, err := name.ParseReference(to)
	if err != nil {
		return err
	}
	access := []remote.Option{remote.WithContext(ctx), remote.WithAuthFromKeychain(authn.DefaultKeychain)}

	// Of an index this takes linux/amd64. For all platforms use remote.Index and Patcher.Index.
	img, err := remote.Image(src, access...)
	if err != nil {
		return err
	}
	patcher, err := patch.New(patch.Options{}) // the built-in torch set
	if err != nil {
		return err
	}
	patched, _, err := patcher.Image(ctx, img)
	if err != nil {
		return err
	}
	if err := remote.Write(dst, patched, access...); err != nil {
		return err
	}
	digest, err := patched.Digest()
	if err != nil {
		return err
	}
	fmt.Println(dst.Context().Digest(digest.String()))
	return nil
}
