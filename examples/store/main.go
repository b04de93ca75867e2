// Store does what "layerpatch apply -p PATCHES SRC DST" does, with packages patch and store.
// SRC and DST may be in a registry, a layout or an archive. Without PATCHES it
// applies the built-in torch set, and without $LAYERPATCH_CACHE_DIR it keeps no scans.
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/layerpatch/layerpatch/layer"
	"github.com/layerpatch/layerpatch/patch"
	"github.com/layerpatch/layerpatch/rewrite"
	"github.com/layerpatch/layerpatch/store"
)

func main() {
	if len(os.Args) < 3 {
		log.Fatal("usage: store SRC DST [PATCHES...]")
	}
	if err := apply(context.Background(), os.Args[1], os.Args[2], os.Args[3:]); err != nil {
		log.Fatal(err)
	}
}

func apply(ctx context.Context, from, to string, patches []string) error {
	opts := patch.Options{Scanner: layer.NewScanner(layer.Cache{Dir: os.Getenv("LAYERPATCH_CACHE_DIR")}, 0)}
	for _, name := range patches {
		set, err := rewrite.Load(name, rewrite.LoadOptions{})
		if err != nil {
			return err
		}
		opts.Sets = append(opts.Sets, set)
	}
	src, err := store.ParseRef(from)
	if err != nil {
		return err
	}
	dst, err := store.ParseRef(to)
	if err != nil {
		return err
	}
	client, err := store.New(store.Options{})
	if err != nil {
		return err
	}
	source, err := client.Open(ctx, src)
	if err != nil {
		return err
	}
	defer source.Close()
	dest, err := client.Create(ctx, dst, store.CreateOptions{})
	if err != nil {
		return err
	}
	defer dest.Close()

	patcher, err := patch.New(opts)
	if err != nil {
		return err
	}
	// Through the relay, each layer is uploaded while the patcher reads it.
	patched, _, err := patcher.Apply(ctx, dest.Relay(source))
	if err != nil {
		return err
	}
	names, err := dest.Commit(ctx, patched)
	if err != nil {
		return err
	}
	fmt.Println(names[0])
	return nil
}
