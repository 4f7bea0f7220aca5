package hostconfig

import (
	"reflect"
	"strings"
	"testing"
)

// stored is user data of format 1, which every later release must read.
const stored = `{"version":1,"pool":"hosts","domain":"sandboxes.example.com","root_certificates":"ROOT","root_key":"awskms://root","wrapping_key":"awskms://wrapping",` +
	`"admin_public_key":"ADMIN","bucket":"s3://data","audit_bucket":"s3://audit","catalog":"postgres://paddock@db.example.com/paddock?sslmode=verify-full",` +
	`"brokers":["broker.example.com:443"],"acme":{"zone":"route53://Z1"},"flags":["--max-sandboxes=9"]}`

func TestStoredUserDataOpensWhole(t *testing.T) {
	c, err := Parse([]byte(stored))
	if err != nil {
		t.Fatal(err)
	}
	if c.Pool != "hosts" || c.ACME.Zone != "route53://Z1" || !reflect.DeepEqual(c.Flags, []string{"--max-sandboxes=9"}) {
		t.Errorf("got %+v", c)
	}
	if again, err := c.Encode(); string(again) != stored || err != nil {
		t.Errorf("got %s, %v, want the same bytes", again, err)
	}
}

func TestBadUserDataNamesItsCause(t *testing.T) {
	for _, c := range []struct{ old, new, want string }{
		{`{"version"`, `#cloud-config`, "not JSON"},
		{`"version":1`, `"version":2`, "format version 2"},
		{`"pool":"hosts"`, `"pool":"hosts","only_from":[]`, `unknown field "only_from"`},
		{`"s3://data"`, `""`, "bucket is required"},
		{`paddock@`, `paddock:hunter2@`, "cannot hold a password"},
		{`?sslmode`, `?password=hunter2&sslmode`, "cannot hold a password"},
		{`verify-full`, `prefer`, "sslmode=verify-full"},
		{`verify-full`, `verify-full&sslmode=disable`, "sslmode=verify-full"},
		{`"acme"`, `"certificate_from":"file:///c","acme"`, "not both"},
	} {
		_, err := Parse([]byte(strings.Replace(stored, c.old, c.new, 1)))
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("with %s: got %v, want %q", c.new, err, c.want)
		}
	}
}

func TestInKeepsTheBucketsOptions(t *testing.T) {
	if got, want := In("s3://data/?region=eu-west-1", StatePrefix), "s3://data/state?region=eu-west-1"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(stored))
	f.Fuzz(func(t *testing.T, data []byte) {
		c, err := Parse(data)
		if err != nil {
			return
		}
		first, err := c.Encode()
		if err != nil {
			t.Fatalf("what was read cannot be written: %v", err)
		}
		if c, err = Parse(first); err != nil {
			t.Fatalf("%s cannot be read back: %v", first, err)
		}
		if second, _ := c.Encode(); string(second) != string(first) {
			t.Errorf("%s came back as %s", first, second)
		}
	})
}
