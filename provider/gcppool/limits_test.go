package gcppool

import (
	"fmt"
	"strings"
	"testing"

	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-go/tftypes"
)

func TestLimitOfADrain(t *testing.T) {
	var described resource.SchemaResponse
	new(hostPool).Schema(t.Context(), resource.SchemaRequest{}, &described)
	for drain, want := range map[string]bool{"1h": false, "1h1s": true} {
		state := tfsdk.State{Schema: described.Schema, Raw: tftypes.NewValue(described.Schema.Type().TerraformType(t.Context()), nil)}
		if diags := state.SetAttribute(t.Context(), path.Root("drain_timeout"), drain); diags.HasError() {
			t.Fatal(diags)
		}
		var got resource.ValidateConfigResponse
		new(hostPool).ValidateConfig(t.Context(), resource.ValidateConfigRequest{Config: tfsdk.Config(state)}, &got)
		if refused := strings.Contains(fmt.Sprint(got.Diagnostics), "1h at most"); refused != want {
			t.Errorf("%s: got %v", drain, got.Diagnostics)
		}
	}
}
