package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"regexp"
	"time"

	"github.com/layerpatch/layerpatch/hack/fixture"
	"github.com/layerpatch/layerpatch/internal/test/faultproxy"
)

const someTags, manyTags = 200, 2000

func mirrorRows() []row {
	const rate, latency = 100 * megabyte, 30 * time.Millisecond
	far := network{limits: faultproxy.Faults{Latency: latency}, twoRegistries: true}
	first, again := layerpatchMirror().first(someTags), layerpatchMirror().again(someTags)
	firstMany, againMany := layerpatchMirror().first(manyTags), layerpatchMirror().again(manyTags)
	idlePeers := []contender{regsyncOnce().again(someTags), skopeoSync().again(someTags)}
	return []row{
		newMirrorRow("mirror-new", "at 100 MB/s, with 30 ms on each request", faultproxy.Faults{TotalRate: rate, Latency: latency}),
		newMirrorRow("mirror-new-near", "at 100 MB/s, with no delay", faultproxy.Faults{TotalRate: rate}),
		{
			name: "mirror-again", title: "A mirror with nothing to do, with 30 ms on each request",
			image: fixture.Torch(), network: far, contenders: append([]contender{again}, idlePeers...),
			targets: []target{timeAgainstFaster(again, idlePeers, 0.5)},
		},
		{
			name: "growth-tags", title: "Ten times the tags", image: fixture.Tiny(), network: far,
			contenders: []contender{first, firstMany, again, againMany},
			targets:    []target{timeAgainst(firstMany, first, 10), timeAgainst(againMany, again, 10)},
		},
	}
}

func newMirrorRow(name, title string, limits faultproxy.Faults) row {
	ours, copiers := layerpatchMirror().first(someTags), []contender{regsyncOnce().first(someTags), skopeoSync().first(someTags)}
	return row{
		name: name, title: "A new mirror of CPU torch, " + title, image: fixture.Torch(),
		network: network{limits: limits, twoRegistries: true}, contenders: append([]contender{ours}, copiers...),
		targets: []target{
			timeAgainstFaster(ours, copiers, 1.25),
			atMost(ours, 1.02, "× the shared layers read", func(m measurement) float64 { return float64(m.read) / float64(m.image) }),
		},
	}
}

func timeAgainstFaster(c contender, others []contender, times float64) target {
	return target{
		claim: fmt.Sprintf("%s: at most %g × the time of the faster peer", c.name, times),
		figure: func(r results) float64 {
			faster := math.Inf(1)
			for _, other := range others {
				faster = min(faster, r.seconds(other))
			}
			return r.seconds(c) / faster
		},
		max: times,
	}
}

// A mirrorer is a script that mirrors the repository $SRC to $DST, which has the same last name.
type mirrorer struct {
	name, script string
	// verify checks one tag, as trial.src and trial.dst.
	verify func(context.Context, *trial) error
	// idle checks that a run had nothing to do, where the output tells.
	idle func(context.Context, *trial) error
}

func layerpatchMirror() mirrorer {
	return mirrorer{name: "layerpatch mirror", verify: pushedTheFix, idle: wasIdle, script: `
echo "{version: 1, mirrors: [{from: '$SRC', to: '$DST'}]}" >mirror.yaml
layerpatch mirror mirror.yaml`}
}

func wasIdle(_ context.Context, t *trial) error {
	if !regexp.MustCompile(`\n\d+ up-to-date\n$`).MatchString(t.stdout) {
		return fmt.Errorf("not every tag was up to date:\n%s", t.stdout)
	}
	return nil
}

func regsyncOnce() mirrorer {
	return mirrorer{name: "regsync once", verify: pushedACopy, script: `
cat >regsync.yaml <<END
version: 1
creds: [{registry: "${SRC%%/*}", tls: disabled}, {registry: "${DST%%/*}", tls: disabled}]
sync: [{source: "$SRC", target: "$DST", type: repository}]
END
regsync once --config regsync.yaml`}
}

// The variable has skopeo remember blobs under $HOME. As root it would remember
// them across trials, and mount what an earlier trial has uploaded.
func skopeoSync() mirrorer {
	return mirrorer{name: "skopeo sync", verify: pushedACopy, script: `
_CONTAINERS_ROOTLESS_UID=1 skopeo sync --all --preserve-digests --src docker --dest docker \
	--src-tls-verify=false --dest-tls-verify=false "$SRC" "${DST%/*}"`}
}

// first mirrors into an empty repository.
func (m mirrorer) first(tags int) contender {
	return contender{
		name: fmt.Sprintf("%s, %d tags", m.name, tags), script: m.script,
		prepare: func(ctx context.Context, t *trial) error { return t.serveTags(ctx, tags) },
		verify:  func(ctx context.Context, t *trial) error { return t.mirrored(ctx, tags, m.verify) },
	}
}

// again mirrors into a repository that its own first run has filled, from a fresh home with no cache.
func (m mirrorer) again(tags int) contender {
	c := m.first(tags)
	c.name += ", again"
	var filled string // the destination, as long as the row's site lasts
	var at *site
	c.prepare = func(ctx context.Context, t *trial) error {
		if err := t.serveTags(ctx, tags); err != nil {
			return err
		}
		if at == t.site {
			t.dst = filled
			return nil
		}
		at, filled = t.site, t.dst
		return t.shell(ctx, m.script+"\nfind . -mindepth 1 -delete")
	}
	if verify := c.verify; m.idle != nil {
		c.verify = func(ctx context.Context, t *trial) error { return errors.Join(m.idle(ctx, t), verify(ctx, t)) }
	}
	return c
}
