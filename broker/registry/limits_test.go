package registry

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/broker/admin"
	"github.com/paddock-sandbox/paddock/internal/pki"
)

// rootOf returns a root of exactly that many bytes.
func rootOf(size int) string {
	for key, padding := must(pki.NewKey()), 0; ; { // a signature's length varies
		root := rootFor(key, func(c *x509.Certificate) {
			c.ExtraExtensions = []pkix.Extension{{Id: asn1.ObjectIdentifier{2, 999}, Value: make([]byte, padding)}}
		}, "example.com")
		missing := size - len(must(pki.ParseCertificates([]byte(root)))[0].Raw)
		if padding += missing; missing == 0 {
			return root
		}
	}
}

func TestLimitsOfAPlane(t *testing.T) {
	root := rootOf(1024)
	parse := func(domains int, roots ...string) error {
		p := admin.Plane{Roots: roots}
		for i := range domains {
			p.Domains = append(p.Domains, fmt.Sprintf("d%d.example.com", i))
		}
		_, _, err := parsePlane(p)
		return err
	}
	for _, c := range []struct {
		limit int
		kind  error
		text  string
		try   func(n int) error
	}{
		{32, admin.ErrInvalid, "1 to 32 domains", func(n int) error { return parse(n, root) }},
		{8, admin.ErrInvalid, "1 to 8 roots", func(n int) error { return parse(1, slices.Repeat([]string{root}, n)...) }},
		{8 << 10, admin.ErrInvalid, "limit of 8192 bytes", func(n int) error { return parse(1, rootOf(n)) }},
		{256, admin.ErrForbidden, "at most 256 planes", func(n int) error {
			return checkNeighbours(&Plane{}, slices.Repeat([]*Plane{{Plane: admin.Plane{Name: "other"}}}, n-1))
		}},
	} {
		check(t, c.text, c.try(c.limit), nil)
		if err := c.try(c.limit + 1); !errors.Is(err, c.kind) || !strings.Contains(err.Error(), c.text) {
			t.Errorf("got %v, want %v with %q", err, c.kind, c.text)
		}
	}
}
