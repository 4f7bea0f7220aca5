// Package rig runs the real binaries for end-to-end tests, sealed off from the machine's network.
package rig

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/dataplane/image"
)

// A test binary runs three times over: as started, as PID 1 of its own namespaces, and as the tests.
const (
	stageVariable = "PADDOCK_TEST_STAGE"
	stageInit     = "init"
	stageTests    = "tests"
)

// sealedEnv keeps the cloud SDKs from looking for credentials.
var sealedEnv = []string{
	"AWS_EC2_METADATA_DISABLED=true", "AWS_ACCESS_KEY_ID=test", "AWS_SECRET_ACCESS_KEY=test", "AWS_REGION=us-east-1",
	"AWS_ENDPOINT_URL=http://127.0.0.1:1", "GCE_METADATA_HOST=127.0.0.1:1", "PYTHONDONTWRITEBYTECODE=1", "LANG=C.UTF-8",
}

// sealed is set once the tests run inside their namespaces.
var sealed bool

// Main runs a package's tests in network, mount and PID namespaces of their own.
// Nothing that they start can reach another host, or outlive them.
func Main(m *testing.M) {
	run := func() (int, error) { return m.Run(), nil } // every test skips, and says why
	if !slices.Contains(os.Args, "-test.short=true") && os.Geteuid() == 0 {
		switch os.Getenv(stageVariable) {
		case stageInit:
			run = runInit
		case stageTests:
			run = func() (int, error) { return runTests(m) }
		default:
			run = runOutside
		}
	}
	code, err := run()
	if err != nil {
		fmt.Fprintln(os.Stderr, "the test rig:", err)
		code = max(code, 1)
	}
	os.Exit(code)
}

func needSeal(tb testing.TB) {
	tb.Helper()
	if !sealed {
		tb.Skip("skipped under -short or without root: it runs virtual machines; `make test` runs it")
	}
}

// Root is the top of the repository.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Dir(filepath.Dir(filepath.Dir(file)))
}

// Program is the path of one of Paddock's binaries, as `make build` last built it.
func Program(name string) string {
	if dir := os.Getenv("PADDOCK_BIN"); dir != "" {
		return filepath.Join(dir, name)
	}
	return filepath.Join(Root(), "bin", name)
}

func again(env []string, stage string) *exec.Cmd {
	cmd := exec.Command("/proc/self/exe", os.Args[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(env, stageVariable+"="+stage), os.Stdout, os.Stderr
	return cmd
}

func runOutside() (int, error) {
	cache, err := image.DefaultCache()
	if err != nil {
		return 0, err
	}
	scratch, err := os.MkdirTemp("", "paddock-test-")
	if err != nil {
		return 0, err
	}
	defer os.RemoveAll(scratch)
	// No proxy, credential or plane of the user's may reach the tests.
	env := slices.DeleteFunc(os.Environ(), func(pair string) bool {
		return !strings.HasPrefix(pair, "PADDOCK_BIN=") && !strings.HasPrefix(pair, "PADDOCK_TEST_") && !strings.HasPrefix(pair, "FIRECRACKER_DIR=")
	})
	path := filepath.Join(Root(), ".tools/env/bin") + ":" + os.Getenv("PATH")
	// A daemon's report would be lost in its log.
	races := filepath.Join(scratch, "race")
	env = append(env, "GORACE=log_path="+races)
	cmd := again(slices.Concat(env, sealedEnv, []string{"PATH=" + path, "HOME=" + scratch, "TMPDIR=" + scratch, "PADDOCK_CACHE=" + cache.Dir}), stageInit)
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWPID | unix.CLONE_NEWNET, Unshareflags: unix.CLONE_NEWNS, Pdeathsig: unix.SIGKILL}
	signal.Notify(make(chan os.Signal, 1), os.Interrupt) // the tests get it too, and the scratch directory must still go
	runtime.LockOSThread()                               // the death signal follows this thread
	if err := cmd.Run(); cmd.ProcessState == nil {
		return 0, err
	}
	reports, err := filepath.Glob(races + ".*")
	for _, path := range reports {
		report, readErr := os.ReadFile(path)
		err = errors.Join(err, readErr, fmt.Errorf("the race detector reports:\n%s", report))
	}
	return cmd.ProcessState.ExitCode(), err
}

// runInit reaps what a killed daemon leaves behind, as a machine's init would.
func runInit() (int, error) {
	if err := unix.Mount("proc", "/proc", "proc", 0, ""); err != nil {
		return 0, fmt.Errorf("mounting /proc: %w", err)
	}
	for target, content := range map[string]string{
		"/etc/resolv.conf": "nameserver " + Resolver.String() + "\n", "/etc/hosts": "127.0.0.1 localhost\n", "/etc/nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
	} {
		source := filepath.Join(os.TempDir(), filepath.Base(target))
		if err := errors.Join(os.WriteFile(source, []byte(content), 0o644), unix.Mount(source, target, "", unix.MS_BIND, "")); err != nil {
			return 0, fmt.Errorf("replacing %s: %w", target, err)
		}
	}
	tests := again(os.Environ(), stageTests)
	if err := tests.Start(); err != nil {
		return 0, err
	}
	for {
		var status unix.WaitStatus
		switch pid, err := unix.Wait4(-1, &status, 0, nil); {
		case pid == tests.Process.Pid:
			return status.ExitStatus(), nil
		case err != nil && !errors.Is(err, unix.EINTR):
			return 0, err
		}
	}
}

func runTests(m *testing.M) (code int, err error) {
	if world, err = newWorld(); err != nil {
		return 0, fmt.Errorf("making the outside world: %w", err)
	}
	sealed = true
	code = m.Run()
	for _, plane := range shared {
		err = errors.Join(err, plane.remove())
	}
	return code, err
}
