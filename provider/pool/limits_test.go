package pool

import (
	"fmt"
	"strings"
	"testing"
)

func TestLimitsOfADrain(t *testing.T) {
	for text, want := range map[string]string{"29s": "from 30s to 2h", "30s": "<nil>", "2h": "<nil>", "2h1s": "from 30s to 2h"} {
		if err := checkDrain(text); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %s", text, err, want)
		}
	}
}
