package changes

import (
	"fmt"
	"io"
	"os"
	"strings"
	"testing"
)

func TestLimitOfDepth(t *testing.T) {
	l := Layers{Lower: t.TempDir(), Upper: t.TempDir(), OldUpper: t.TempDir()}
	upper, err := os.OpenRoot(l.Upper)
	if err != nil {
		t.Fatal(err)
	}
	defer upper.Close()
	for extra, want := range []string{"<nil>", "nest more than 2048 deep"} {
		if err := upper.MkdirAll(strings.Repeat("d/", 2048+extra), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := Write(t.Context(), io.Discard, l, AllContent); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%d deep: got %.100v, want %s", 2048+extra, err, want)
		}
	}
}
