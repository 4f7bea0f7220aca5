package console

import (
	"strings"
	"testing"
)

func FuzzLastWords(f *testing.F) {
	f.Add("[  1.5] RIP: 0010:f\n[  1.5] RAX: 0\n[  1.6] ", " out of memory", "[  1.7] Call Trace:\n")
	f.Fuzz(func(t *testing.T, before, reason, after string) {
		if got := lastWords(before); len(got) > consoleQuoted {
			t.Errorf("got %d bytes", len(got))
		}
		line := KernelPanic + reason
		if len(line) > consoleQuoted || strings.Contains(reason, "\n") || strings.Contains(before, KernelPanic) {
			return
		}
		if got := lastWords(before + line + "\n" + after); !strings.HasSuffix(got, strings.TrimSpace(line)) {
			t.Errorf("got %q, want it to end with %q", got, line)
		}
	})
}
