package mcpserver

import (
	"errors"
	"net/http"

	"connectrpc.com/connect"

	"github.com/paddock-sandbox/paddock/api/rest"
)

// maxError bounds an error's text, which may be a guest's.
const maxError = 2000

// remedies are the next step after a refusal, by its code.
var remedies = map[string]string{
	"quota_exceeded":      "Make room: see list_sandboxes and list_templates, then pause_sandbox, kill_sandbox or delete_snapshot.",
	"under_review":        "Call await_review to wait for the decision.",
	"guest_unresponsive":  "Try again, or call resume_sandbox with disk_only, which keeps the files and loses the processes.",
	"memory_incompatible": "Call resume_sandbox with disk_only, which keeps the files and loses the processes.",
	"quarantined":         "Only the plane's administrator can lift this: tell the user.",
}

// explain turns an error into text that a model can act on.
func explain(err error) error {
	message, remedy := err.Error(), ""
	if refused, ok := errors.AsType[*rest.Error](err); ok {
		if remedy = remedies[value(refused.ErrorCode)]; refused.Code == http.StatusServiceUnavailable {
			remedy = "This may pass: try again in a few seconds."
		}
	} else if failed, ok := err.(*connect.Error); ok && connect.IsWireError(err) { //nolint:errorlint // a wrapped one keeps the words around it
		message = failed.Message()
	}
	if message = shorten(message, maxError); remedy != "" {
		message += "\n" + remedy
	}
	return errors.New(message)
}

// value gives an optional field's value, or zero.
func value[T any](field *T) (v T) {
	if field != nil {
		v = *field
	}
	return v
}

// given leaves a zero value out of a request.
func given[T comparable](v T) *T {
	if v == *new(T) {
		return nil
	}
	return &v
}
