package consoleapi

import (
	"fmt"
	"testing"

	"github.com/paddock-sandbox/paddock/api/rest"
	"github.com/paddock-sandbox/paddock/tests/visitor"
)

func TestFilesAtAndJustPastTheirLimits(t *testing.T) {
	p := sharedPlane(t)
	v, s := p.as(t, viewer), p.New(t, rest.NewSandbox{})
	get := func(route, name string) visitor.Reply { return v.Get(t, pathOf(s)+"/"+route+"?path=/home/user/"+name) }
	s.Put(t, "/home/user/image", "\x89PNG\r\n\x1a\n")
	s.Sh(t, "mkdir many && cd many && seq 4999 | xargs touch")
	for extra, kind := range []string{"image", "binary"} {
		s.Sh(t, fmt.Sprintf("touch many/last%d; yes | head -c %d >text; truncate -s %d image", extra, 256<<10+extra, 32<<20+extra))
		shown := func(route, name string) string {
			got := visitor.Decode[struct {
				Kind, Text string
				Entries    []struct{}
				Truncated  bool
			}](t, get(route, name))
			return fmt.Sprintf("%s %d %t", got.Kind, len(got.Text)+len(got.Entries), got.Truncated)
		}
		want(t, "a directory", shown("files", "many"), fmt.Sprintf(" 5000 %t", extra > 0))
		want(t, "a text", shown("file", "text"), fmt.Sprintf("text 262144 %t", extra > 0))
		want(t, "an image", shown("file", "image"), kind+" 0 false")
	}
	get("image", "image").WantError(t, 413, "limit of 32 MiB")
}
