package broker

import (
	"cmp"
	"crypto/sha256"
	"crypto/subtle"
	"crypto/tls"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/netip"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/paddock-sandbox/paddock/broker/admin"
)

const (
	// maxRequest fits a plane with the most roots at their largest.
	maxRequest = 128 << 10
	// apiTimeout bounds the reading of a request, the writing of its answer, and the idle time between two.
	apiTimeout     = 30 * time.Second
	maxHeaderBytes = 16 << 10
	// tunnelsRoute is the one call that needs nothing of the registry, so the operator can make it in an outage.
	tunnelsRoute = "GET /v1/tunnels"
)

// A call is an authenticated request.
type call struct {
	*http.Request
	tenant string // whose token it carries; empty for the operator's
}

// An endpoint returns the answer's body, or nil for none.
type endpoint func(call) (any, error)

func (s *Server) newAPI() *http.Server {
	mux := http.NewServeMux()
	for pattern, e := range map[string]endpoint{
		"GET /v1/tenants":                           operatorOnly(s.listTenants),
		"POST /v1/tenants":                          operatorOnly(s.addTenant),
		"GET /v1/tenants/{name}":                    operatorOnly(s.getTenant),
		"DELETE /v1/tenants/{name}":                 operatorOnly(s.removeTenant),
		"POST /v1/tenants/{name}/suspend":           operatorOnly(s.setSuspended(true)),
		"POST /v1/tenants/{name}/resume":            operatorOnly(s.setSuspended(false)),
		"POST /v1/tenants/{name}/token":             operatorOnly(s.rotateToken),
		"PUT /v1/tenants/{name}/grants/{domain}":    operatorOnly(s.grant),
		"DELETE /v1/tenants/{name}/grants/{domain}": operatorOnly(s.revoke),
		"GET /v1/replicas":                          operatorOnly(s.listReplicas),
		"DELETE /v1/replicas/{name}":                operatorOnly(s.removeReplica),
		tunnelsRoute:                                operatorOnly(s.listTunnels),
		"GET /v1/planes":                            s.listPlanes,
		"PUT /v1/planes/{name}":                     s.putPlane,
		"GET /v1/planes/{name}":                     s.getPlane,
		"DELETE /v1/planes/{name}":                  s.deletePlane,
	} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) { s.answer(w, r, e) })
	}
	return &http.Server{
		Handler:        http.MaxBytesHandler(mux, maxRequest),
		TLSConfig:      &tls.Config{MinVersion: tls.VersionTLS13, GetCertificate: s.certificate, NextProtos: []string{"http/1.1"}},
		Protocols:      http1(),
		ReadTimeout:    apiTimeout,
		WriteTimeout:   2 * apiTimeout, // it includes the reading of the body, and one that is late must still be answered
		MaxHeaderBytes: maxHeaderBytes,
		ErrorLog:       s.log.StandardLogger(&hclog.StandardLoggerOptions{ForceLevel: hclog.Debug}),
	}
}

func http1() *http.Protocols {
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	return &protocols
}

func (s *Server) answer(w http.ResponseWriter, r *http.Request, e endpoint) {
	c, body, err := s.invoke(r, e)
	status := http.StatusOK
	if err != nil {
		// The path of a refused call is not logged: it could be a token pasted in the wrong place.
		details := []any{"route", r.Pattern, "client", r.RemoteAddr, "tenant", c.tenant}
		switch {
		case refusalIn(err) != nil:
			s.refuser.record(err, details...)
			err = admin.Errorf(admin.ErrOverLimit, "%v", err)
		case errors.Is(err, admin.ErrUnauthorized):
			s.refuser.record(errUnauthorized, details...)
		case errors.Is(err, admin.ErrUnavailable):
			s.refuser.record(errRegistryDown, details...)
		}
		refusal, ok := errors.AsType[*admin.Error](err)
		if !ok {
			s.log.Error("admin call", "route", r.Pattern, "error", err)
			refusal = admin.Errorf(admin.ErrInternal, "the broker could not use its registry; its log has the cause")
		}
		s.log.Debug("refused an admin call", append(details, "code", refusal.Code)...)
		status, body = refusal.Status(), refusal
	} else if r.Method != http.MethodGet && r.Method != http.MethodHead {
		s.log.Info("registry changed", "method", r.Method, "path", r.URL.EscapedPath(), "by", cmp.Or(c.tenant, "the operator"), "client", r.RemoteAddr)
	}
	w.Header().Set("Cache-Control", "no-store")
	switch status {
	case http.StatusUnauthorized:
		w.Header().Set("WWW-Authenticate", "Bearer")
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		w.Header().Set("Retry-After", "1")
	}
	if body == nil {
		w.WriteHeader(http.StatusNoContent)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // fails only if the caller has gone
}

// invoke runs e if the request is within the limits and has a good token.
func (s *Server) invoke(r *http.Request, e endpoint) (c call, body any, err error) {
	client, err := netip.ParseAddrPort(r.RemoteAddr)
	if err != nil {
		return c, nil, err
	}
	if err := s.ledger.pace(addressOwner(client.Addr())); err != nil {
		return c, nil, err
	}
	if c, err = s.authenticate(r); err != nil {
		return c, nil, err
	}
	if c.tenant != "" {
		release, err := s.ledger.takeAdminRequest(c.tenant)
		if err != nil {
			return c, nil, err
		}
		defer release()
	}
	body, err = e(c)
	return c, body, err
}

// authenticate reads the registry anew, so that a call sees all that went before it at any replica, and a token that
// has been replaced works at none.
func (s *Server) authenticate(r *http.Request) (call, error) {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return call{}, admin.Errorf(admin.ErrUnauthorized, "the request has no bearer token")
	}
	hash := sha256.Sum256([]byte(token))
	operator := subtle.ConstantTimeCompare(hash[:], s.operatorHash[:]) == 1
	if !operator || r.Pattern != tunnelsRoute {
		if err := s.registry.Refresh(r.Context()); err != nil {
			return call{}, err
		}
	}
	if operator {
		return call{Request: r}, nil
	}
	tenant := s.registry.Snapshot().TenantByToken(token)
	switch {
	case tenant == nil:
		return call{}, admin.Errorf(admin.ErrUnauthorized, "the broker does not know this token")
	case tenant.Suspended:
		return call{}, admin.Errorf(admin.ErrForbidden, "tenant %q is suspended", tenant.Name)
	}
	return call{Request: r, tenant: tenant.Name}, nil
}

func operatorOnly(e endpoint) endpoint {
	return func(c call) (any, error) {
		if c.tenant != "" {
			return nil, admin.Errorf(admin.ErrForbidden, "this call needs the operator's token")
		}
		return e(c)
	}
}

func (c call) decode(into any) error {
	decoder := json.NewDecoder(c.Body)
	decoder.DisallowUnknownFields()
	err := decoder.Decode(into)
	if err == nil {
		if _, err = decoder.Token(); errors.Is(err, io.EOF) {
			return nil
		}
		err = cmp.Or(err, errors.New("more follows the JSON value"))
	}
	if errors.As(err, new(*http.MaxBytesError)) {
		return admin.Errorf(admin.ErrInvalid, "the request is over the limit of %d bytes", maxRequest)
	}
	return admin.Errorf(admin.ErrInvalid, "reading the request: %v", err)
}
