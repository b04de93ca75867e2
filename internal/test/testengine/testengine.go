// Package testengine runs a private Docker engine or Podman service, for tests and
// benchmarks. Each has its own sockets and storage, and no network. It needs Linux and root.
package testengine

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"
)

// An Engine is running until it is closed.
type Engine struct {
	// Host is the value for DOCKER_HOST.
	Host string
	// Containerd is the socket of Docker's own containerd.
	Containerd string

	data, run string
	daemons   []*exec.Cmd
}

// StartDocker runs containerd and dockerd, with their images in dir.
func StartDocker(ctx context.Context, dir string) (*Engine, error) {
	return start(dir, func(e *Engine, socket string) error {
		e.Containerd = e.run + "/containerd.sock"
		err := errors.Join(
			os.WriteFile(e.run+"/containerd.toml", fmt.Appendf(nil, containerdConfig, dir+"/opt"), 0o600),
			os.WriteFile(e.run+"/daemon.json", fmt.Appendf(nil, `{"deprecated-key-path": %q}`, dir+"/key.json"), 0o600),
		)
		if err == nil {
			err = e.serve(ctx, e.Containerd, "containerd", "--config", e.run+"/containerd.toml", "--address", e.Containerd,
				"--root", dir+"/containerd", "--state", e.run+"/containerd")
		}
		if err != nil {
			return err
		}
		return e.serve(ctx, socket, "dockerd", "--host", e.Host, "--containerd", e.Containerd, "--config-file", e.run+"/daemon.json",
			"--data-root", dir+"/docker", "--exec-root", e.run+"/docker", "--pidfile", e.run+"/docker.pid",
			"--bridge=none", "--iptables=false", "--ip-forward=false", "--ip-masq=false")
	})
}

// containerdConfig turns off the plugin for Kubernetes, and keeps another from making /opt/containerd.
const containerdConfig = `version = 2
disabled_plugins = ["io.containerd.grpc.v1.cri"]
[plugins."io.containerd.internal.v1.opt"]
path = %q
`

// StartPodman runs Podman's API service, with its images in dir.
func StartPodman(ctx context.Context, dir string) (*Engine, error) {
	return start(dir, func(e *Engine, socket string) error {
		return e.serve(ctx, socket, "podman", "--storage-driver", "vfs", "--root", dir+"/root", "--runroot", e.run+"/run", "--tmpdir", e.run+"/tmp",
			"--events-backend", "none", "system", "service", "--time", "0", e.Host)
	})
}

func start(dir string, launch func(e *Engine, socket string) error) (*Engine, error) {
	run, err := os.MkdirTemp("", "engine") // dir may be too long for the name of a socket
	if err != nil {
		return nil, err
	}
	e := &Engine{Host: "unix://" + run + "/api.sock", data: dir, run: run}
	if err = os.MkdirAll(dir, 0o755); err == nil {
		err = launch(e, run+"/api.sock")
	}
	if err != nil {
		return nil, errors.Join(err, e.Close())
	}
	return e, nil
}

// serve starts a daemon, and waits until it listens on socket.
func (e *Engine) serve(ctx context.Context, socket, program string, args ...string) error {
	log, err := os.Create(filepath.Join(e.data, program+".log"))
	if err != nil {
		return err
	}
	defer log.Close()
	daemon := exec.Command(program, args...) // not under ctx: killed, it would leave mounts behind
	daemon.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + e.data}
	daemon.Stdout, daemon.Stderr = log, log
	if err := daemon.Start(); err != nil {
		return err
	}
	e.daemons = append(e.daemons, daemon)
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline) && ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
		if conn, err := net.Dial("unix", socket); err == nil {
			return conn.Close()
		}
	}
	text, _ := os.ReadFile(log.Name())
	return fmt.Errorf("%s does not listen: %s", program, text)
}

// Close ends the daemons and waits for them.
func (e *Engine) Close() error {
	for _, daemon := range slices.Backward(e.daemons) {
		_ = daemon.Process.Signal(syscall.SIGTERM) // which fails only if it has already ended
		_ = daemon.Wait()
	}
	// dockerd leaves the host's network namespace mounted here if a container has used it.
	_ = exec.Command("umount", e.run+"/docker/netns/default").Run()
	return os.RemoveAll(e.run)
}
