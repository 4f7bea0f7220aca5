package upload

import (
	"archive/tar"
	"io"
	"strings"
	"testing"
)

func TestLimitOfEntries(t *testing.T) {
	thousand := strings.Repeat(string(archive(t, "d/")[:512]), 1000)
	var parts []io.Reader
	for range 501 {
		parts = append(parts, strings.NewReader(thousand))
	}
	entries := 0
	err := walk(t.Context(), io.MultiReader(parts...), 1<<30, func(*tar.Header, io.Reader) error { entries++; return nil })
	if entries != 500_000 || err == nil || !strings.Contains(err.Error(), "more than 500000 entries") {
		t.Errorf("got %v after %d entries", err, entries)
	}
}
