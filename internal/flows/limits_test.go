package flows

import (
	"fmt"
	"io"
	"strings"
	"testing"
)

func TestLimitOfALine(t *testing.T) {
	for extra, want := range []string{"<nil>", "longer than 1 MiB"} {
		line := strings.TrimSuffix(row, "\n") + strings.Repeat(" ", 1<<20-len(row)+extra) + "\n"
		if _, err := readText(header + line); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%d bytes: got %v, want %s", len(line), err, want)
		}
	}
}

func TestLimitOfAJSONValue(t *testing.T) {
	value, mebibyte := []io.Reader{strings.NewReader(`{"a": "`)}, strings.Repeat("x", 1<<20)
	for range 128 {
		value = append(value, strings.NewReader(mebibyte))
	}
	_, err := readAll(Options{Stdin: io.MultiReader(append(value, strings.NewReader(`"}`))...)}, "-")
	if !strings.Contains(fmt.Sprint(err), "larger than 128 MiB") {
		t.Errorf("got %.200v", err)
	}
}
