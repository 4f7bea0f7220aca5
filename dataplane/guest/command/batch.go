package command

import (
	"context"
	"net/http"

	"github.com/paddock-sandbox/paddock/api/envd/process/processconnect"
)

type flushKey struct{}

// Batching wraps the service's handler so that events which are ready together leave in one write. Connect flushes
// after each message, and a write wakes the host, the broker and the client in turn.
func Batching(handler http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == processconnect.ProcessStartProcedure || r.URL.Path == processconnect.ProcessConnectProcedure {
			r = r.WithContext(context.WithValue(r.Context(), flushKey{}, http.NewResponseController(w)))
			w = unflushed{w}
		}
		handler.ServeHTTP(w, r)
	})
}

// unflushed leaves flushing to [flush], and to the end of the response.
type unflushed struct{ http.ResponseWriter }

func (unflushed) Flush() {}

// flush sends the events that [Batching] has held back.
func flush(ctx context.Context) error {
	if response, ok := ctx.Value(flushKey{}).(*http.ResponseController); ok {
		return response.Flush()
	}
	return nil
}
