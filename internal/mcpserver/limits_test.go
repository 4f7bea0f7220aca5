package mcpserver

import (
	"bytes"
	"fmt"
	"image"
	"image/png"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/paddock-sandbox/paddock/api/client"
	"github.com/paddock-sandbox/paddock/api/rest"
	"github.com/paddock-sandbox/paddock/internal/inprocess"
)

func TestLimitsOfSizes(t *testing.T) {
	var dot bytes.Buffer
	if err := png.Encode(&dot, image.NewGray(image.Rect(0, 0, 1, 1))); err != nil {
		t.Fatal(err)
	}
	edited := func(size int, text string) error {
		_, _, err := edit{OldText: "a", NewText: text}.apply([]byte("a" + strings.Repeat("x", size-1)))
		return err
	}
	for _, c := range []struct {
		limit int
		text  string
		try   func(n int) error
	}{
		{32, "limit of 32 messages", func(n int) error { return CheckBatch([]byte("[{}" + strings.Repeat(",{}", n-1) + "]")) }},
		{4 << 20, "at most 4 MiB", func(n int) error { return edited(n, "") }},
		{4 << 20, "at most 4 MiB", func(n int) error { return edited(n-1, "bb") }},
		{3 << 20, "limit of 3 MiB, or of 8000 pixels", func(n int) error {
			_, err := imageOf(slices.Concat(dot.Bytes(), make([]byte, n-dot.Len())))
			return err
		}},
		{4, "1 image, past the limit of 4", func(n int) error {
			result := reportCell("", rest.Execution{Results: slices.Repeat([]rest.CodeResult{{Png: dot.Bytes()}}, n)}, 1000)
			if text := result.Content[0].(*mcp.TextContent).Text; strings.Contains(text, "Cut") {
				return fmt.Errorf("%s", text)
			}
			return nil
		}},
	} {
		for extra, want := range []string{"<nil>", c.text} {
			if err := c.try(c.limit + extra); !strings.Contains(fmt.Sprint(err), want) {
				t.Errorf("at %d: got %v, want %s", c.limit+extra, err, want)
			}
		}
	}
}

func TestLimitsOfArguments(t *testing.T) {
	reached := false
	plane, err := client.New(client.Config{Domain: "example.com", Transport: inprocess.Transport{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		reached = true
		http.NotFound(w, r)
	})}})
	if err != nil {
		t.Fatal(err)
	}
	h := NewHandler()
	for name, limit := range map[string]int{"max_bytes": 100_000, "wait_seconds": 600} {
		for extra := range 2 {
			call := fmt.Sprintf(`{"name": "run_command", "arguments": {"sandbox_id": "abcdefghijklmnopqrst", "command": "true", %q: %d}}`, name, limit+extra)
			r, w := httptest.NewRequest(http.MethodPost, "/mcp", strings.NewReader(`{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": `+call+"}")), httptest.NewRecorder()
			r.Header, reached = http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}}, false
			if h.Serve(w, r, "p", plane); reached != (extra == 0) || extra > 0 && !strings.Contains(w.Body.String(), fmt.Sprint("greater than ", limit)) {
				t.Errorf("%s = %d: got %s, and it reached the plane: %t", name, limit+extra, w.Body, reached)
			}
		}
	}
}
