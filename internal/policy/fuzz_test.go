package policy

import (
	"net/netip"
	"net/url"
	"path"
	"strings"
	"testing"
)

// FuzzNames reads its text as a guest's host name, as a guest's path and as a deny file.
func FuzzNames(f *testing.F) {
	for _, seed := range []string{"Bücher.example.", "0x7f.1", "/v1/a%20b/", "/v1/%2e%2e/x", "/v1/..;/x", "/v1/．．/x", "0.0.0.0 0.0.0.0\n::1 a.example.com *.b.example.com # c\r\nd.example.com"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if name, err := NormalizeName(text); err == nil {
			again, err := NormalizeName(name)
			if _, notAddress := netip.ParseAddr(name); err != nil || again != name || notAddress == nil || strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789-_.") != "" {
				t.Errorf("%q became %q, and then %q: %v", text, name, again, err)
			}
		}
		// A server that decodes and cleans the path must reach the place that was decided on.
		if segments, err := pathSegments(text); err == nil {
			decoded, err := url.PathUnescape(text)
			if want := "/" + strings.Join(segments, "/"); err != nil || path.Clean(strings.ReplaceAll(decoded, `\`, "/")) != want {
				t.Errorf("%q passed for %q", text, want)
			}
		}
		d, list := &decoder{}, &denyList{names: map[string]struct{}{}}
		if err := d.readHosts(list, text); err != nil || len(d.errs) > 0 {
			return
		}
		for line := range strings.Lines(text) {
			line, _, _ = strings.Cut(line, "#")
			for field := range strings.FieldsSeq(line) {
				if name, err := NormalizeName(strings.Replace(field, "*", "a", 1)); err == nil && !list.holds(name) {
					t.Errorf("%q is listed and not denied", name)
				}
			}
		}
	})
}
