package mcpserver

import (
	"bufio"
	"bytes"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

func FuzzText(f *testing.F) {
	f.Add([]byte("one\ntwo é\n\x1b[31mthree\x1b[0m 語語語語語語語語\n"), uint8(9), uint8(2))
	f.Add([]byte("語誦語"), uint8(3), uint8(38))
	f.Fuzz(func(t *testing.T, text []byte, size, n uint8) {
		limit := int(size) + utf8.UTFMax
		e := excerpt{limit: limit}
		for piece := range slices.Chunk(text, int(n)+1) {
			_, _ = e.Write(piece)
		}
		head, cut, tail := e.parts()
		if !bytes.HasPrefix(text, head) || !bytes.HasSuffix(text, tail) || len(head)+len(tail) > limit || cut < 0 || len(head)+cut+len(tail) != len(text) {
			t.Errorf("got %q, %d bytes cut, and %q", head, cut, tail)
		}
		page := firstLines(text, limit)
		if len(page) > limit || len(page) == 0 && len(text) > 0 {
			t.Errorf("got the page %q", page)
		}
		if utf8.Valid(text) && (!utf8.Valid(head) || !utf8.Valid(tail) || !utf8.Valid(page) || !utf8.ValidString(plain(text))) {
			t.Errorf("a character was split: got %q, %q, %q and %q", head, tail, page, plain(text))
		}
		lines := bytes.SplitAfter(text, []byte("\n"))
		skipped, err := skipLines(bufio.NewReaderSize(bytes.NewReader(text), 16), int(n))
		if (err == nil) != (int(n) < len(lines)) || err == nil && skipped != len(bytes.Join(lines[:n], nil)) {
			t.Errorf("skipped %d bytes for %d lines: %v", skipped, n, err)
		}
		if got := label(string(text)); strings.ContainsAny(got, "\r\n\x1b") {
			t.Errorf("got the label %q", got)
		}
	})
}
