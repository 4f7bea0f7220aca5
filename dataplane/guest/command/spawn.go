package command

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"connectrpc.com/connect"

	"github.com/paddock-sandbox/paddock/api/envd/process"
	"github.com/paddock-sandbox/paddock/api/guestv1"
	"github.com/paddock-sandbox/paddock/dataplane/guest/identity"
)

// program is a checked request to run something.
type program struct {
	path, dir string
	argv, env []string
	user      identity.User
}

func resolve(config *process.ProcessConfig, user identity.User, sandbox identity.Sandbox) (program, error) {
	if config.GetCmd() == "" {
		return program{}, invalid("the request has no cmd")
	}
	p := program{user: user, argv: append([]string{config.GetCmd()}, config.GetArgs()...)}
	if slices.ContainsFunc(p.argv, func(arg string) bool { return strings.Contains(arg, "\x00") }) {
		return program{}, invalid("the command holds a NUL")
	}

	if err := identity.CheckEnvs(config.GetEnvs()); err != nil {
		return program{}, invalid("%w", err)
	}
	envs := map[string]string{"PATH": guestv1.DefaultPath, "HOME": user.Home, "USER": user.Name, "LOGNAME": user.Name}
	maps.Copy(envs, sandbox.Envs)
	maps.Copy(envs, config.GetEnvs())
	for name, value := range envs {
		p.env = append(p.env, name+"="+value)
	}
	slices.Sort(p.env)

	cwd := cmp.Or(config.GetCwd(), sandbox.DefaultWorkdir)
	p.dir = user.Abs(cwd)
	if info, err := os.Stat(p.dir); err != nil || !info.IsDir() {
		if cwd != "" {
			return program{}, invalid("cwd %q does not exist or is not a directory", p.dir)
		}
		p.dir = "/" // as login does for an account without a home
	}

	var found bool
	if p.path, found = lookPath(config.GetCmd(), envs["PATH"], p.dir); !found {
		return program{}, invalid("command %q is not in the PATH", config.GetCmd())
	}
	// The SDKs ask for bash by this path, and Alpine has none until it is installed.
	if p.path == "/bin/bash" {
		if _, err := os.Stat(p.path); errors.Is(err, fs.ErrNotExist) {
			p.path, p.argv[0] = "/bin/sh", "/bin/sh"
		}
	}
	return p, nil
}

// lookPath searches the command's own PATH; exec.LookPath would search the daemon's.
func lookPath(name, path, cwd string) (string, bool) {
	if strings.Contains(name, "/") {
		return name, true
	}
	for _, dir := range filepath.SplitList(path) {
		if !filepath.IsAbs(dir) {
			dir = filepath.Join(cwd, dir)
		}
		file := filepath.Join(dir, name)
		if info, err := os.Stat(file); err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0 {
			return file, true
		}
	}
	return "", false
}

// spawn starts p in a session and a cgroup of its own.
func (s *Service) spawn(p program, req *process.StartRequest) (_ *command, err error) {
	c := &command{config: req.GetProcess(), tag: req.Tag, reaper: s.reaper, killed: make(chan struct{}), done: make(chan struct{})}
	if req.GetPty() != nil {
		c.stdio, err = openTerminal(req.GetPty().GetSize(), p.user)
	} else {
		c.stdio, err = openPipes(req.Stdin == nil || req.GetStdin(), p.user)
	}
	if err != nil {
		return nil, startError("opening the command's input and output", err)
	}
	defer func() {
		c.stdio.closeChildEnds()
		if err != nil {
			c.stdio.close()
		}
	}()

	sys := &syscall.SysProcAttr{Setsid: true, Setctty: c.stdio.terminal}
	// Only root may set groups, and anyone else can only be running as itself.
	if self := os.Geteuid(); self == 0 || self != p.user.UID {
		sys.Credential = &syscall.Credential{Uid: uint32(p.user.UID), Gid: uint32(p.user.GID), Groups: p.user.Groups()}
	}
	fork := func() (err error) {
		c.pid, c.exit, err = s.reaper.start(p.path, p.argv, &syscall.ProcAttr{Dir: p.dir, Env: p.env, Files: c.stdio.childFiles(), Sys: sys})
		return err
	}
	if s.config.Workload == nil {
		err = fork()
	} else {
		if c.group, err = s.config.Workload.NewGroup(); err != nil {
			return nil, startError("creating the command's cgroup", err)
		}
		err = c.group.Start(sys, fork)
	}
	if err != nil {
		if c.group != nil {
			c.group.Release()
		}
		return nil, startError(fmt.Sprintf("starting %q as %s in %q", p.path, p.user.Name, p.dir), err)
	}
	c.log = s.config.Output.NewLog()
	return c, nil
}

func startError(step string, err error) error {
	if connect.CodeOf(err) != connect.CodeUnknown {
		return err
	}
	code := connect.CodeInternal
	var errno syscall.Errno
	errors.As(err, &errno)
	switch errno {
	case syscall.ENOENT, syscall.ENOTDIR, syscall.EACCES, syscall.ENOEXEC, syscall.E2BIG, syscall.ELOOP, syscall.ENAMETOOLONG:
		code = connect.CodeInvalidArgument
	case syscall.EAGAIN, syscall.ENOMEM, syscall.EMFILE, syscall.ENFILE, syscall.ENOSPC:
		code = connect.CodeResourceExhausted
	}
	return connect.NewError(code, fmt.Errorf("%s: %w", step, err))
}
