package mask

import (
	"net/url"
	"strings"
	"testing"
)

func FuzzMask(f *testing.F) {
	f.Add("a=%4", "Hunter 2+\n", "&b=%zz", uint8(7))
	f.Add("abab", "ababab", "ab e2b_"+strings.Repeat("0", 40), uint8(3))
	f.Fuzz(func(t *testing.T, before, value, after string, cut uint8) {
		if len(value) < shortest || strings.Contains(value, "*") {
			return
		}
		m := New(value)
		for _, form := range []string{value, url.QueryEscape(value), strings.ReplaceAll(value, "\n", "\r\n")} {
			text := before + " " + form + after
			from, at := len(before)+1, int(cut)%(len(text)+1)
			for i, hidden := range m.find(text, false, false)[from : from+len(form)] {
				if !hidden {
					t.Fatalf("byte %d of %q shows in %q", i, form, text)
				}
			}
			whole := m.Text(text)
			if got := strings.Join(m.Pieces([]string{text[:at], text[at:]}, false, false), ""); got != whole {
				t.Errorf("got %q in pieces and %q whole", got, whole)
			}
			if strings.Contains(whole, value) || APIKey.MatchString(whole) {
				t.Errorf("got %q", whole)
			}
		}
		// A stream that is cut within the value shows neither part.
		at := 1 + int(cut)%(len(value)-1)
		if head, tail := m.Pieces([]string{value[:at]}, false, true)[0], m.Pieces([]string{value[at:]}, true, false)[0]; head != "***" || tail != "***" {
			t.Errorf("got %q and %q", head, tail)
		}
	})
}
