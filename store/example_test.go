package store_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/random"

	"github.com/layerpatch/layerpatch/store"
)

// This writes an image to an archive and reads it back. A name such as
// "registry.example/ml/app:1" works in the same way.
func Example() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Panic(err)
	}
	defer os.RemoveAll(dir)
	image, err := random.Image(1024, 3)
	if err != nil {
		log.Panic(err)
	}
	ref, err := store.ParseRef("docker-archive:" + filepath.Join(dir, "app.tar") + ":app:1")
	if err != nil {
		log.Panic(err)
	}
	client, err := store.New(store.Options{})
	if err != nil {
		log.Panic(err)
	}

	dest, err := client.Create(ctx, ref, store.CreateOptions{})
	if err != nil {
		log.Panic(err)
	}
	defer dest.Close()
	if _, err := dest.Commit(ctx, image); err != nil {
		log.Panic(err)
	}

	source, err := client.Open(ctx, ref)
	if err != nil {
		log.Panic(err)
	}
	defer source.Close()
	layers, err := source.Artifact().(v1.Image).Layers()
	if err != nil {
		log.Panic(err)
	}
	fmt.Println(len(layers), "layers")
	// Output: 3 layers
}
