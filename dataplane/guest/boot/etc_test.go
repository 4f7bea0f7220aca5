package boot

import (
	"strings"
	"testing"
)

func FuzzRenameHost(f *testing.F) {
	f.Add("127.0.0.1\tlocalhost\n" + hostsLines("old") + "10.0.0.1 mine")
	f.Add("\n\r\n::1\told")
	f.Fuzz(func(t *testing.T, hosts string) {
		renamed := renameHost(hosts, "old", "new")
		kept, ok := strings.CutSuffix(renamed, hostsLines("new"))
		if !ok || kept != "" && !strings.HasSuffix(kept, "\n") {
			t.Fatalf("got %q, want the new name on lines of its own", renamed)
		}
		for line := range strings.Lines(hosts) {
			if line == "127.0.1.1\told\n" || line == "::1\told\n" {
				continue
			}
			if kept, ok = strings.CutPrefix(kept, strings.TrimSuffix(line, "\n")+"\n"); !ok {
				t.Fatalf("%q lacks the line %q in its place", renamed, line)
			}
		}
		if kept != "" {
			t.Errorf("%q has %q besides", renamed, kept)
		}
	})
}
