package server

import (
	"io"
	"net/http"
	"sync/atomic"
)

// relayed is a guest's reply on its way to the client. Each piece is sent at once, but for
// the last, which leaves with the reply's end: a message costs every hop a wake-up.
type relayed struct {
	http.ResponseWriter
	io.ReadCloser
	ended atomic.Bool
}

func (r *relayed) follow(resp *http.Response) {
	if resp.StatusCode != http.StatusSwitchingProtocols { // whose body is the connection
		r.ReadCloser, resp.Body = resp.Body, r
	}
}

func (r *relayed) Read(p []byte) (int, error) {
	n, err := r.ReadCloser.Read(p)
	r.ended.Store(n > 0 && err == io.EOF)
	return n, err
}

func (r *relayed) FlushError() error {
	if r.ended.CompareAndSwap(true, false) { // a further flush is for trailers
		return nil
	}
	return http.NewResponseController(r.ResponseWriter).Flush()
}

func (r *relayed) Unwrap() http.ResponseWriter { return r.ResponseWriter }
