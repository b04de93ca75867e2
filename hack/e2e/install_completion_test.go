//go:build e2e

package e2e

import (
	"strings"
	"testing"
	"time"
)

// testCompletion presses Tab in a real shell, which must find the installed completion by its own rules.
func testCompletion(t *testing.T, l *lab, shell, system string) {
	t.Helper()
	start := map[string]struct{ command, setup string }{
		"bash": {"bash --norc", ". /usr/share/bash-completion/bash_completion"},
		"zsh":  {"zsh --no-rcs", "fpath+=" + system + "/usr/share/zsh/vendor-completions; autoload compinit; compinit -u"},
		// The directory stops fish from reading every manual page on its first start.
		"fish": {"mkdir -p ~/.local/share/fish/generated_completions; exec fish", "set fish_autosuggestion_enabled 0"},
	}[shell]
	dir := scratch(t)
	tmux := func(args ...string) string {
		return l.in(t, dir, "tmux", append([]string{"-S", "socket"}, args...)...).ok(t)
	}
	tmux("new-session", "-d", "-x", "200", "sh", "-c", start.command)
	defer tmux("kill-server")
	await := func(text string) {
		for deadline := time.Now().Add(time.Minute); !strings.Contains(tmux("capture-pane", "-p"), text); time.Sleep(50 * time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatalf("no %q on the screen:\n%s", text, tmux("capture-pane", "-p"))
			}
		}
	}

	tmux("send-keys", start.setup+"; expr 40000 + 2", "Enter")
	await("40002")
	tmux("send-keys", "layerpatch ap", "Tab")
	await("layerpatch apply")
	tmux("send-keys", "--", "--ski", "Tab")
	await("apply --skip")
	tmux("send-keys", "idem", "Tab")
	await("--skip " + registrationRule)
}
