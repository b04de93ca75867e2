package access

import (
	"context"
	"sync"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
)

// answerLife is shorter than what is left of any token that a cloud hands out.
const answerLife = 2 * time.Minute

// answers remembers for a while what credential helpers and the keychain said, failures too.
type answers struct {
	byKey sync.Map
}

type answer struct {
	turn    chan struct{} // a lock that a context can give up on
	config  authn.AuthConfig
	expires time.Time
}

// get returns a recent answer, unless refresh is set, or else asks. If asking gives
// no credentials, the last ones stand: they may well be valid still.
func (a *answers) get(ctx context.Context, key string, refresh bool, ask func() (authn.AuthConfig, error)) authn.AuthConfig {
	stored, _ := a.byKey.LoadOrStore(key, &answer{turn: make(chan struct{}, 1)})
	last := stored.(*answer)
	select {
	case last.turn <- struct{}{}:
		defer func() { <-last.turn }()
	case <-ctx.Done():
		return authn.AuthConfig{}
	}
	if !refresh && time.Now().Before(last.expires) {
		return last.config
	}
	if config, err := ask(); err == nil && config != (authn.AuthConfig{}) {
		last.config = config
	}
	if ctx.Err() == nil {
		last.expires = time.Now().Add(answerLife)
	}
	return last.config
}
