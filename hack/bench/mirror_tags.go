package main

import (
	"context"
	"fmt"
	"path/filepath"

	"github.com/google/go-containerregistry/pkg/crane"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"golang.org/x/sync/errgroup"
)

func tagName(i int) string { return fmt.Sprintf("1.%d", i) }

// tagImage is the trial's image under a small layer that no other tag has.
func (t *trial) tagImage(i int) (v1.Image, error) {
	own, err := crane.Layer(map[string][]byte{"etc/release": []byte(tagName(i))})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(t.layout.Image, own)
}

// serveTags makes SRC a repository of n tags, once for the row, and DST an empty one.
func (t *trial) serveTags(ctx context.Context, n int) error {
	repository := fmt.Sprintf("tags-%d", n)
	t.src, t.dst = t.site.from+"/"+repository, t.site.to+"/"+filepath.Base(t.dir)+"/"+repository
	direct := t.site.registry.Host + "/" + repository
	if _, err := crane.Head(direct+":"+tagName(0), crane.WithContext(ctx)); err == nil {
		return nil
	}
	// This links the shared layers in. Its tag is written again below.
	if err := t.site.registry.Push(ctx, t.layout, repository+":"+tagName(0)); err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(8)
	for i := range n {
		group.Go(func() error {
			img, err := t.tagImage(i)
			if err != nil {
				return err
			}
			return crane.Push(img, direct+":"+tagName(i), crane.WithContext(ctx))
		})
	}
	return group.Wait()
}

// mirrored checks that DST has all n tags, and looks into the first, the middle and the last.
func (t *trial) mirrored(ctx context.Context, n int, verify func(context.Context, *trial) error) error {
	tags, err := crane.ListTags(t.dst, crane.WithContext(ctx))
	if err != nil {
		return err
	}
	if len(tags) != n {
		return fmt.Errorf("the mirror has %d tags, not %d", len(tags), n)
	}
	for _, i := range []int{0, n / 2, n - 1} {
		one := *t
		one.dst += ":" + tagName(i)
		if one.layout.Image, err = t.tagImage(i); err != nil {
			return err
		}
		if err := verify(ctx, &one); err != nil {
			return fmt.Errorf("tag %s: %w", tagName(i), err)
		}
	}
	return nil
}
