package dev

import (
	"context"
	"io"
	"os"
	"strings"
	"testing"
)

// The host's own tests go past the flag's limit. Here a script that prints its arguments stands in for it.
func TestLimitOfMemoryIsPassedToTheHost(t *testing.T) {
	p := &plane{Config: Config{Dir: t.TempDir(), Out: io.Discard}}
	t.Setenv("PATH", p.Dir)
	if err := os.WriteFile(p.path("paddockd"), []byte("#!/bin/sh\necho \"$@\"\n"), 0o755); err != nil {
		t.Fatal(err)
	}
	ctx, abort := context.WithCancelCause(t.Context())
	if err := p.startHost(abort); err != nil {
		t.Fatal(err)
	}
	<-ctx.Done()
	<-p.host.stopped
	if got, err := os.ReadFile(p.host.log); !strings.Contains(strings.ReplaceAll(string(got), "\n", " "), " --memory-overcommit 4 ") {
		t.Errorf("got %s and %v", got, err)
	}
}
