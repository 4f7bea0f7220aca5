package pool

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/paddock-sandbox/paddock/internal/hostconfig"
)

func TestLimitsOfADrain(t *testing.T) {
	for text, want := range map[string]string{"29s": "from 30s to 2h", "30s": "<nil>", "2h": "<nil>", "2h1s": "from 30s to 2h"} {
		if err := checkDrain(text); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %s", text, err, want)
		}
	}
}

func TestLimitOfUserData(t *testing.T) {
	var config hostconfig.Config
	fill(reflect.ValueOf(&config).Elem(), "")
	config.Pool, config.Catalog, config.ACME = "hosts", "postgres://me@db/x?sslmode=verify-full", nil
	encode := func() []byte {
		data, err := config.Encode()
		if err != nil {
			t.Fatal(err)
		}
		return data
	}
	for _, size := range []int{16 << 10, 16<<10 + 1} {
		config.BrokerCA += strings.Repeat("x", size-len(encode()))
		m := Model{Name: types.StringValue("hosts")}
		diags := m.SetHost(t.Context(), encode())
		diags.Append(m.Validate(t.Context(), AWS)...)
		if refused := strings.Contains(fmt.Sprint(diags), "gives an instance 16384 at most"); refused != (size > 16<<10) {
			t.Errorf("%d bytes: got %v", size, diags)
		}
	}
}
