// Library patches SRC into DST as a Go program would: with package patch and
// plain go-containerregistry, and none of the command's registry code.
package main

import (
	"context"
	"log"
	"os"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/layerpatch/layerpatch/patch"
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: library SRC DST")
	}
	if err := run(os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

func run(from, to string) error {
	src, err := name.ParseReference(from)
	if err != nil {
		return err
	}
	dst, err := name.ParseReference(to)
	if err != nil {
		return err
	}
	img, err := remote.Image(src)
	if err != nil {
		return err
	}
	patcher, err := patch.New(patch.Options{})
	if err != nil {
		return err
	}
	patched, _, err := patcher.Image(context.Background(), img)
	if err != nil {
		return err
	}
	return remote.Write(dst, patched)
}
