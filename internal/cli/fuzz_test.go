package cli

import (
	"net"
	"strconv"
	"strings"
	"testing"
	"unicode"
)

func FuzzArguments(f *testing.F) {
	for _, seed := range []string{"90s", "1.5d", "1e3", "-inf", "NaN", "2562047h", "Bücher.example:80", "[fe80::1%a]:1", "10.0.0.1", "A=b=c", "\x1b[2J\r\x9b"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var d, again duration
		if d.Set(text) == nil && (again.Set(d.String()) != nil || again != d || *d.seconds() < 1) {
			t.Errorf("%q is %s, which reads back as %s", text, &d, &again)
		}
		if host, port, err := parseDestination(text); err == nil && !strings.ContainsAny(host, "[]") { // an IPv6 zone may hold those
			if sameHost, samePort, err := parseDestination(net.JoinHostPort(host, strconv.Itoa(int(port)))); err != nil || sameHost != host || samePort != port {
				t.Errorf("%q is %q and %d, which reads back as %q and %d: %v", text, host, port, sameHost, samePort, err)
			}
		}
		var p pairs
		if p.Set(text) == nil {
			for key, value := range p.values {
				if key == "" || strings.Contains(key, "=") || key+"="+value != text {
					t.Errorf("got %q and %q", key, value)
				}
			}
		}
		if got := printable(text); strings.ContainsFunc(got, unicode.IsControl) {
			t.Errorf("got %q to print", got)
		}
	})
}
