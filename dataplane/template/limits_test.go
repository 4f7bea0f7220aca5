package template

import (
	"fmt"
	"strings"
	"testing"
)

func TestLimitOfAFailuresOutput(t *testing.T) {
	var output tail
	kept := strings.Repeat("x", 2<<10)
	if fmt.Fprint(&output, "y"+kept); string(output) != kept {
		t.Errorf("got %d bytes, from %.3q on", len(output), output)
	}
}
