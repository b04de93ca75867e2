package reghttp

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
)

// forEachScheme runs a test on a registry that takes the password, itself or at its token server, where accepts says so.
func forEachScheme(t *testing.T, accepts func(*http.Request) bool, test func(w *world, repo func(string) *Repository)) {
	t.Helper()
	password := func(next http.HandlerFunc) http.HandlerFunc {
		return func(rw http.ResponseWriter, r *http.Request) {
			if _, _, ok := r.BasicAuth(); ok && accepts(r) {
				next(rw, r)
			} else {
				answer(http.StatusUnauthorized, "", "WWW-Authenticate", `Basic realm="x"`)(rw, r)
			}
		}
	}
	for scheme, registry := range map[string]http.HandlerFunc{"basic": password(ok), "bearer": guarded("https://auth.example/", ok)} {
		t.Run(scheme, func(t *testing.T) {
			w := newWorld(t)
			w.serve("https://auth.example:443", password(tokens))
			w.serve("https://registry.example:443", registry)
			app := w.repository("registry.example")
			test(w, func(name string) *Repository { return app.host.Pull(app.name.Repo(name)) })
		})
	}
}

func TestAWrongPasswordIsSentTwiceInARun(t *testing.T) {
	forEachScheme(t, func(*http.Request) bool { return false }, func(w *world, repo func(string) *Repository) {
		var wg sync.WaitGroup
		for i := range 20 {
			wg.Go(func() { w.want(w.pull(repo(fmt.Sprint("app", i%5))), "answered 401 Unauthorized); log in") })
		}
		wg.Wait()
		w.want(w.pull(repo("late")), "access denied")
		logins := slices.DeleteFunc(w.requests(""), func(r *http.Request) bool { return r.Header.Get("Authorization") == "" })
		if len(logins) != 2 {
			w.t.Errorf("it was sent %d times", len(logins))
		}
	})
}

func TestOneRepositorysRefusalLeavesTheOthersOpen(t *testing.T) {
	forEachScheme(t, func(r *http.Request) bool { return !strings.Contains(r.RequestURI, "private") }, func(w *world, repo func(string) *Repository) {
		w.want(w.pull(repo("private")), "access denied")
		w.want(w.pull(repo("app")), "")
	})
}

func TestThePushCheckKeepsADenial(t *testing.T) {
	w := newWorld(t)
	repo := w.registry(answer(http.StatusForbidden, ""))
	for range 3 {
		w.want(repo.CheckPush(t.Context(), func(end func()) { end() }), "access denied")
	}
	if n := len(w.requests("POST")); n != 1 {
		t.Errorf("asked %d times", n)
	}
}
