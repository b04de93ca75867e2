package engine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/moby/moby/api/types/jsonstream"
	"github.com/moby/moby/client"
	"github.com/rs/zerolog"
	"golang.org/x/sync/errgroup"

	"github.com/layerpatch/layerpatch/internal/descriptor"
	"github.com/layerpatch/layerpatch/internal/ocifile"
)

// ErrWantsAll means that an engine has refused an archive without the layers that it
// has, as Podman does. The Writer then lacks those too, and takes them for another Publish.
var ErrWantsAll = errors.New("the engine wants every layer")

const inspectionsAtOnce = 8

// A Writer is an ocifile.Writer for the tags of one repository in an engine. It
// stages the layers that the engine lacks, and Publish loads them.
type Writer struct {
	ocifile.Load
	engine     *Engine
	repository string

	mu       sync.Mutex
	diffIDs  []string
	held     int // how many of the image's lowest layers the engine has
	needed   map[v1.Hash]bool
	wantsAll bool
	id       v1.Hash
}

// Create returns a Writer, which needs [Writer.Expect] before it takes a blob.
func (e *Engine) Create(repository string) (*Writer, error) {
	load, err := ocifile.NewLoad()
	return &Writer{Load: load, engine: e, repository: repository}, err
}

// Expect says which image is coming, so that HasBlob can tell which of its layers are needed.
func (w *Writer) Expect(ctx context.Context, image *descriptor.Links, rawConfig []byte) (err error) {
	var config struct {
		RootFS struct {
			DiffIDs []string `json:"diff_ids"`
		}
	}
	if json.Unmarshal(rawConfig, &config) != nil || image.Config == nil || len(config.RootFS.DiffIDs) != len(image.Layers) {
		return errors.New("this is no image that an engine can load: its config does not list its layers")
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.diffIDs, w.held = config.RootFS.DiffIDs, 0; !w.wantsAll {
		w.held, err = w.engine.heldLayers(ctx, w.diffIDs)
	}
	w.needed = map[v1.Hash]bool{image.Config.Digest: true}
	for _, layer := range image.Layers[w.held:] {
		w.needed[layer.Digest] = true
	}
	return err
}

// heldLayers returns how many of an image's lowest layers the engine has. An engine
// keeps a layer together with those below it, so only a common beginning counts.
func (e *Engine) heldLayers(ctx context.Context, diffIDs []string) (held int, err error) {
	var mu sync.Mutex
	compare := func(other []string) {
		n := 0
		for n < min(len(diffIDs), len(other)) && diffIDs[n] == other[n] {
			n++
		}
		mu.Lock()
		defer mu.Unlock()
		held = max(held, n)
	}
	e.mu.Lock()
	for _, source := range e.sources {
		compare(source)
	}
	e.mu.Unlock()
	if held > 0 && held >= len(diffIDs)-1 { // a patch on an image of this engine
		return held, nil
	}
	images, err := e.api.ImageList(ctx, client.ImageListOptions{})
	if err != nil {
		return 0, fmt.Errorf("list the images of the engine at %s: %w", e.host, err)
	}
	var inspections errgroup.Group
	inspections.SetLimit(inspectionsAtOnce)
	for _, image := range images.Items {
		inspections.Go(func() error {
			_, other, _ := e.inspect(ctx, image.ID) // one that has just been removed has no layers
			compare(other)
			return ctx.Err()
		})
	}
	err = inspections.Wait()
	return held, err
}

// HasBlob reports whether a blob is staged, or is not needed.
func (w *Writer) HasBlob(ctx context.Context, desc v1.Descriptor) (bool, error) {
	w.mu.Lock()
	needed := w.needed[desc.Digest]
	w.mu.Unlock()
	if !needed {
		return true, nil
	}
	return w.Load.HasBlob(ctx, desc)
}

// Current returns the ID of the image that has a tag.
func (w *Writer) Current(ctx context.Context, tag string) (v1.Hash, error) {
	id, _, err := w.engine.inspect(ctx, w.repository+":"+tag)
	return id, err
}

// Publish loads the image. An engine checks each layer's diff ID, and sets the tags last.
func (w *Writer) Publish(ctx context.Context, _ v1.Descriptor, raw []byte, tags []string, guard ocifile.Guard) error {
	image, err := descriptor.ParseLinks(raw)
	if err != nil {
		return err
	}
	if err := guard.Ask(ctx, w, tags); err != nil {
		return err
	}
	names := make([]string, len(tags))
	for i, tag := range tags {
		names[i] = w.repository + ":" + tag
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	zerolog.Ctx(ctx).Debug().Int("sent", len(image.Layers)-w.held).Int("held", w.held).Msg("loading layers into the engine")
	err = w.engine.load(ctx, func(archive io.Writer) error { return w.WriteArchive(ctx, archive, image, w.held, names) })
	if err != nil && w.held > 0 && ctx.Err() == nil {
		zerolog.Ctx(ctx).Debug().Err(err).Msg("the engine has refused an archive without the layers that it has")
		w.wantsAll = true
		return ErrWantsAll
	} else if err != nil {
		return fmt.Errorf("load %s into the engine at %s: %w", names[0], w.engine.host, err)
	}
	// Some failures of a load are only lines of text in its answer, so the result is checked.
	id, loaded, err := w.engine.inspect(ctx, names[0])
	if w.id = id; err == nil && !slices.Equal(loaded, w.diffIDs) {
		err = fmt.Errorf("after the load, %s in the engine at %s is another image", names[0], w.engine.host)
	}
	return err
}

// ID returns what the engine calls the image that was published.
func (w *Writer) ID() v1.Hash {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.id
}

// load is "docker load" of the archive that write makes.
func (e *Engine) load(ctx context.Context, write func(io.Writer) error) error {
	archive, feed := io.Pipe()
	var writing sync.WaitGroup
	writing.Go(func() { feed.CloseWithError(write(feed)) })
	defer writing.Wait()
	defer archive.Close()

	answer, err := e.api.ImageLoad(ctx, archive, client.ImageLoadWithQuiet(true))
	if err != nil {
		return err
	}
	defer answer.Close()
	for messages := json.NewDecoder(answer); ; {
		var message jsonstream.Message
		switch err := messages.Decode(&message); {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case message.Error != nil:
			return message.Error
		}
	}
}
