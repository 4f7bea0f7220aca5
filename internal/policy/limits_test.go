package policy

import (
	"crypto/sha256"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"
)

// wantLimit checks that a policy is good at a limit, and is refused one past it.
func wantLimit(t *testing.T, limit int, refusal string, parse func(n int) error) {
	t.Helper()
	for extra, want := range []string{"<nil>", refusal} {
		if err := parse(limit + extra); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("at %d: got %.300v, want %s", limit+extra, err, want)
		}
	}
}

func TestLimitsOfTheFile(t *testing.T) {
	audit := func(key string) func(int) string {
		return func(n int) string { return inProject(fmt.Sprintf("audit { %s = %d }", key, n)) }
	}
	for _, c := range []struct {
		limit   int
		refusal string
		text    func(n int) string
	}{
		{4 << 20, "limit of 4 MiB", func(n int) string { return inProject("#" + strings.Repeat("x", n-len(inProject("#")))) }},
		{10_000, "limit of 10000 rules", func(n int) string {
			return inProject("warm_pool \"base\" { size = 1 }\negress {\ninspect \"a\" {}\nallow = [" + strings.Repeat(`"a",`, n-2) + "]\n}")
		}},
		{63, "1 to 63 letters", func(n int) string { return fmt.Sprintf("version = 1\nproject %q {}", strings.Repeat("p", n)) }},
		{100_000, "from 1 to 100000", audit("max_changed_paths")},
		{16_384, "from 1 to 16384", audit("max_output_kb")},
		{16_384, "from 1 to 16384", audit("max_recording_kb")},
	} {
		wantLimit(t, c.limit, c.refusal, func(n int) error {
			_, err := Parse("p.hcl", []byte(c.text(n)))
			return err
		})
	}
}

func TestLimitOfErrorsShown(t *testing.T) {
	for _, count := range []int{100, 101} {
		_, err := Parse("p.hcl", []byte(inEgress("allow = [\n"+strings.Repeat("\"a:bad\",\n", count)+"]")))
		if text := fmt.Sprint(err); strings.Count(text, "a:bad") != 100 || strings.Contains(text, "more than 100 errors") != (count > 100) {
			t.Errorf("of %d errors: got %s", count, text)
		}
	}
}

func TestLimitsOfDenyFiles(t *testing.T) {
	wantLimit(t, 64, "limit of 64 deny files", func(n int) error {
		var names []string
		for i := range n {
			names = append(names, fmt.Sprint(i))
		}
		_, err := Parse("p.hcl", []byte(inEgress("deny_files = "+hclList(names))), SkipDenyFiles())
		return err
	})
	// lastFile reads a file of one name, after others that had so many bytes and names.
	const content = "example.com\n"
	lastFile := func(bytes, names int) error {
		d := &decoder{digest: sha256.New(), denyLists: map[string]*denyList{}, denyBytes: bytes, denyNames: names}
		d.openDenyFile = func(string) (io.ReadCloser, error) { return io.NopCloser(strings.NewReader(content)), nil }
		_, err := d.denyList("last")
		return err
	}
	wantLimit(t, 64<<20, "limit of 64 MiB", func(n int) error { return lastFile(n-len(content), 0) })
	wantLimit(t, 2_000_000, "limit of 2000000 names", func(n int) error { return lastFile(0, n-1) })
}

// The packages that enforce these go past lower ones.
func TestLimitsDefaultToTheManuals(t *testing.T) {
	policy := mustParse(t, inProject("audit {}"))
	p := policy.Projects[0]
	for key, c := range map[string][2]any{
		"max_lifetime":       {p.MaxLifetime, 24 * time.Hour},
		"quotas":             {p.MaxSandboxes + p.MaxVCPUs + p.MaxMemoryMB + p.MaxStorageMB, 0},
		"audit":              {p.Audit, Audit{MaxChangedPaths: 10_000, MaxOutputKB: 1024, MaxRecordingKB: 4096, MaxKeptMB: 256}},
		"max_size_mb":        {p.Images.MaxSizeMB, 20 << 10},
		"ask_timeout":        {DefaultAskTimeout, 2 * time.Minute},
		"grant_for":          {DefaultGrantFor, time.Hour},
		"max_grant":          {DefaultMaxGrant, 24 * time.Hour},
		"session_lifetime":   {policy.Console.SessionLifetime, 12 * time.Hour},
		"max_share_lifetime": {policy.Console.MaxShareLifetime, 7 * 24 * time.Hour},
	} {
		if c[0] != c[1] {
			t.Errorf("%s is %v, want %v", key, c[0], c[1])
		}
	}
}
