package oci

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/paddock-sandbox/paddock/dataplane/refusal"
)

func TestLimitsOfAnImage(t *testing.T) {
	document := func(size int) *strings.Reader { return strings.NewReader("{}" + strings.Repeat(" ", size-2)) }
	withLayers := func(layers []layer) error {
		ids := strings.Repeat(`,"sha256:`+strings.Repeat("0", 64)+`"`, len(layers))[1:]
		_, err := newImage(projectWith(t, ""), fmt.Appendf(nil, `{"os": "linux", "architecture": "amd64", "rootfs": {"diff_ids": [%s]}}`, ids), layers)
		return err
	}
	for _, c := range []struct {
		limit int
		text  string
		try   func(n int) error
	}{
		{256, "limit of 256", func(n int) error { return withLayers(make([]layer, n)) }},
		{8 << 20, "limit of 8 MiB", func(n int) error { return withLayers([]layer{{size: 1}, {size: int64(n - 1)}}) }}, // the project's max_size_mb
		{4 << 20, "limit of 4 MiB", func(n int) error {
			_, err := io.ReadAll(&body{ReadCloser: io.NopCloser(document(n)), document: true})
			return err
		}},
		{4 << 20, "limit of 4 MiB", func(n int) error {
			return (&archive{files: map[string]*io.SectionReader{"c": io.NewSectionReader(document(n), 0, int64(n))}}).decode("c", new(any))
		}},
	} {
		if err := c.try(c.limit); err != nil {
			t.Errorf("at the %s: %v", c.text, err)
		}
		wantRefusal(t, c.try(c.limit+1), refusal.TooLarge, c.text)
	}
}

func TestLimitOfAStalledDownload(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		host, registry := net.Pipe()
		start := time.Now()
		time.AfterFunc(time.Minute-1, func() { fmt.Fprint(registry, "x") })
		if got, err := io.ReadAll(impatient{host}); string(got) != "x" || !errors.Is(err, os.ErrDeadlineExceeded) || time.Since(start) != 2*time.Minute-1 {
			t.Errorf("got %q and %v after %s on a fake clock", got, err, time.Since(start))
		}
	})
}
