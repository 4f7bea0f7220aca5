package server

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/dataplane/catalog"
	"github.com/paddock-sandbox/paddock/dataplane/refusal"
)

const (
	// maxBody bounds a body that is held in memory. Files are streamed and have no such limit.
	maxBody = 4 << 20

	defaultPage, maxPage = 100, 1000
	// maxSeconds keeps a timeout from overflowing. The policy sets the real limit.
	maxSeconds = 1 << 31
)

// readBody reads a request's whole body, and leaves it in place to be read again.
func readBody(w http.ResponseWriter, r *http.Request) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(guardReads(w, r.Body), maxBody+1))
	switch {
	case len(data) > maxBody:
		return nil, refusal.TooLarge.Errorf("the request's body is past the limit of %d MiB", maxBody>>20)
	case errors.Is(err, os.ErrDeadlineExceeded):
		return nil, refusal.Invalid.Errorf("the request's body made no progress for %s", stallTimeout)
	case err != nil:
		return nil, refusal.Invalid.Errorf("the request's body was cut short")
	}
	r.Body, r.ContentLength, r.TransferEncoding = io.NopCloser(bytes.NewReader(data)), int64(len(data)), nil
	return data, nil
}

// decode reads a JSON body, which may be absent. If it cannot, it answers and reports false.
func (s *Server) decode(w http.ResponseWriter, r *http.Request, into any) bool {
	data, err := readBody(w, r)
	if err == nil {
		err = unmarshal(data, into)
	}
	if err != nil {
		s.fail(w, r, err)
	}
	return err == nil
}

func unmarshal(data []byte, into any) error {
	decoder := json.NewDecoder(bytes.NewReader(bytes.TrimPrefix(data, []byte("\ufeff"))))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(into)
	if errors.Is(err, io.EOF) {
		return nil
	}
	if err == nil {
		if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
			return refusal.Invalid.Errorf("the request's body goes on after its JSON value")
		}
		return nil
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		field := "the request's body"
		if wrong.Field != "" {
			field = "field " + strconv.Quote(wrong.Field)
		}
		got, _, _ := strings.Cut(wrong.Value, " ")
		return refusal.Invalid.Errorf("%s has a JSON %s where %s belongs", field, got, jsonKind(wrong.Type))
	}
	if name, ok := strings.CutPrefix(err.Error(), "json: unknown field "); ok {
		return refusal.Invalid.Errorf("field %s is not supported", name)
	}
	return refusal.Invalid.Errorf("the request's body is not valid JSON: %v", err)
}

func jsonKind(t reflect.Type) string {
	switch t.Kind() {
	case reflect.String:
		return "a string"
	case reflect.Bool:
		return "true or false"
	case reflect.Slice:
		return "an array"
	case reflect.Int, reflect.Int64:
		return "a whole number"
	default:
		return "an object"
	}
}

// refuseFields refuses the first of the named fields that asks for anything.
func refuseFields(kind refusal.Kind, fields map[string]any) error {
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if !isEmpty(fields[name]) {
			return kind.Errorf("field %q is not supported", name)
		}
	}
	return nil
}

func isEmpty(value any) bool {
	switch value := value.(type) {
	case []any:
		return len(value) == 0
	case map[string]any:
		return len(value) == 0
	default:
		return value == nil || value == false || value == ""
	}
}

// seconds reads a duration. One that is absent is zero, which asks for the default.
func seconds(name string, field *int, least int) (time.Duration, error) {
	if field != nil && (*field < least || *field > maxSeconds) {
		return 0, refusal.Invalid.Errorf("%s is %d: it must be from %d to %d seconds, and within the project's max_lifetime", name, *field, least, maxSeconds)
	}
	return time.Duration(or(field, 0)) * time.Second, nil
}

func checkLimit(limit int) error {
	if limit < 1 || limit > maxPage {
		return refusal.Invalid.Errorf("limit is %d: it must be from 1 to %d", limit, maxPage)
	}
	return nil
}

// listPage answers with one page of a list, and with the token of the next if there is one.
func listPage[Row, Item any](s *Server, w http.ResponseWriter, r *http.Request, limit *int, token *string,
	list func(catalog.Page) ([]Row, error), position func(Row) catalog.Position, convert func(Row) Item,
) {
	size := or(limit, defaultPage)
	after, err := parseToken(or(token, ""))
	var rows []Row
	if err = errors.Join(checkLimit(size), err); err == nil {
		rows, err = list(catalog.Page{After: after, Limit: size + 1})
	}
	if err == nil && len(rows) > size {
		rows = rows[:size]
		w.Header().Set("X-Next-Token", tokenAfter(position(rows[size-1])))
	}
	s.respond(w, r, http.StatusOK, each(rows, convert), err)
}

func tokenAfter(last catalog.Position) string {
	return base64.RawURLEncoding.EncodeToString(fmt.Appendf(nil, "%d.%s", last.Time.UnixMicro(), last.ID))
}

func parseToken(token string) (catalog.Position, error) {
	if token == "" {
		return catalog.Position{}, nil
	}
	text, decodeErr := base64.RawURLEncoding.DecodeString(token)
	stamp, id, _ := strings.Cut(string(text), ".")
	micros, err := strconv.ParseInt(stamp, 10, 64)
	if decodeErr != nil || err != nil || id == "" {
		return catalog.Position{}, refusal.Invalid.Errorf("nextToken is not one that this API gave out")
	}
	return catalog.Position{Time: time.UnixMicro(micros), ID: id}, nil
}
