package guest

import (
	"net/http"
	"net/http/httputil"
	"net/netip"
	"net/url"
)

// toHost passes requests on to the host's gateway. It keeps no connection, since a pause would end it.
func toHost(gateway netip.AddrPort) http.Handler {
	return &httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.SetURL(&url.URL{Scheme: "http", Host: gateway.String()}) },
		Transport: &http.Transport{DisableKeepAlives: true},
	}
}
