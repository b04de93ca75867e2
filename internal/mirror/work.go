package mirror

import (
	"context"
	"slices"
	"sync"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/layerpatch/layerpatch/store"
)

// A group is the tags that get one result: they have one source image and the same patches.
// If a destination repository has that result already, its tags form a group of their own,
// which copies the result from there. Other repositories never do: someone who may write
// to one destination could otherwise put an image into all of them.
type group []*Tag

type groupKey struct {
	from          string
	source        v1.Hash
	recipe        string
	copyIfMissing bool
	repository    string // that has the result, if any
}

func groupsOf(tags []*Tag) []group {
	keyOf := func(t *Tag) groupKey {
		return groupKey{t.entry.From.Name(), t.SourceDigest, t.entry.recipe, t.entry.CopyIfMissing, t.entry.To.Name()}
	}
	hasResult := map[groupKey]bool{}
	for _, t := range withStatus(tags, UpToDate) {
		hasResult[keyOf(t)] = true
	}
	var groups []group
	places := map[groupKey]int{}
	for _, t := range tags {
		if t.Status == Failed {
			continue
		}
		k := keyOf(t)
		if !hasResult[k] {
			k.repository = ""
		}
		if _, ok := places[k]; !ok {
			places[k], groups = len(groups), append(groups, nil)
		}
		groups[places[k]] = append(groups[places[k]], t)
	}
	return groups
}

// A job is the work on one group.
type job struct {
	*run
	// lead is a tag that has the result already, if there is one, and else the first.
	lead *Tag
	// open returns lead's result if it has one, and else its source.
	open func() (*store.Source, error)
}

// work gives every tag of a group its status, or leaves them all to another shard.
func (r *run) work(ctx context.Context, g group) {
	reading, closeSource := context.WithCancel(ctx)
	defer closeSource()
	lead := g[max(slices.IndexFunc(g, func(t *Tag) bool { return t.Status == UpToDate }), 0)]
	client, ref := r.Source, lead.entry.From.digest(lead.SourceDigest)
	if lead.Status == UpToDate {
		client, ref = r.Destination, lead.entry.To.digest(lead.Digest)
	}
	j := &job{r, lead, sync.OnceValues(func() (*store.Source, error) { return client.Open(reading, ref) })}
	if err := j.do(ctx, g); err != nil {
		for _, t := range withStatus(g, Pending) {
			t.fail(ctx, err)
		}
	}
}

func (j *job) do(ctx context.Context, g group) error {
	mine, err := j.isMine()
	if err != nil {
		return err
	}
	for _, t := range g {
		t.elsewhere = !mine
		// An image without a stamp may prove to be the result. Any other is refused before a layer is read.
		if mine && t.foreign && t.Reason != reasonPlainCopy && t.Reason != reasonUnrecorded {
			t.fail(ctx, errForeign(t))
		}
	}
	if !mine || j.DryRun {
		return nil
	}
	if pending := withStatus(g, Pending); len(pending) > 0 {
		err = j.write(ctx, pending)
	}
	j.tend(ctx, withStatus(g, UpToDate))
	return err
}

func (j *job) isMine() (bool, error) {
	if j.Shard.Count <= 1 {
		return true, nil
	}
	if j.lead.stamp.Anchor != (v1.Hash{}) {
		return j.Shard.owns(j.lead.stamp.Anchor), nil
	}
	source, err := j.open() // the source, or a copy of it in the destination
	if err != nil {
		return false, err
	}
	anchor, err := anchorOf(source.Artifact(), j.lead.entry.options.Platforms)
	return j.Shard.owns(anchor), err
}

// write makes the result, and points the tags at it.
func (j *job) write(ctx context.Context, tags []*Tag) error {
	// The destination is opened first, so that a missing permission costs no pull of the source.
	relay, tags := j.firstWritable(ctx, tags)
	if relay == nil {
		return nil
	}
	defer func() {
		if tags[0].Status == Failed {
			j.keepRelay(relay)
		} else {
			relay.Close()
		}
	}()
	source, err := j.open()
	if err != nil {
		return err
	}
	result, err := j.result(ctx, relay.Relay(source))
	for _, t := range tags {
		if j.Reports {
			t.Report = result.report
		}
		if err != nil {
			t.fail(ctx, err)
		} else if err := j.publish(ctx, t, result); err != nil {
			t.fail(ctx, err)
		}
	}
	return nil
}

// firstWritable opens the first tag that can be written, and returns it with the tags from there on.
func (j *job) firstWritable(ctx context.Context, tags []*Tag) (*store.Destination, []*Tag) {
	for i, t := range tags {
		dest, err := j.Destination.Create(ctx, t.entry.To.tag(t.to), store.CreateOptions{})
		if err == nil {
			return dest, tags[i:]
		}
		t.fail(ctx, err)
	}
	return nil, nil
}
