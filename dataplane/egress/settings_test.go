package egress

import (
	"encoding/base64"
	"encoding/json"
	"strings"
	"testing"

	"golang.org/x/net/http/httpguts"
)

func withRule(host, header, value string) Settings {
	return Settings{Rules: map[string][]Rule{host: {{Headers: map[string]string{header: value}}}}}
}

func TestCheck(t *testing.T) {
	r, placeholder := newSecretRig(t)
	for _, test := range []struct {
		settings Settings
		want     string
	}{
		{Settings{}, ""},
		{Settings{Secrets: new([]string{"api"})}, ""},
		{withRule("*.Example.com.", "X-Key", "a ${e2b.secrets.mine} $b {c}"), ""},
		{Settings{DenyOut: []string{"10.0.0.0/33"}}, "10.0.0.0/33"},
		{Settings{Secrets: new([]string{"nope"})}, `no secret named "nope"`},
		{withRule("a.example.com", "X-Key", "${e2b.secrets.api}"), "secret of the policy"},
		{withRule("a.example.com", "X-Key", "Bearer "+placeholder), "placeholder"},
		{withRule("a.example.com", "Authorization", basic("u:"+placeholder)), "placeholder"},
		{withRule("a.example.com", "host", "b.example.com"), "cannot set it"},
		{withRule("a.example.com", "X Key", "v"), "not the name"},
		{withRule("a.example.com", "X-Key", token+"\r\nHost: b"), "control character"},
		{withRule("a.example.com", "X-Key", "${e2b.identity.tokens.x}"), "only supported reference"},
		{withRule("a.example.com", "X-Key", strings.Repeat("v", maxRuleBytes)), "limit"},
		{withRule("https://a.example.com", "X-Key", "v"), "write a name"},
		{withRule("*.com", "X-Key", "v"), "anyone's server"},
	} {
		err := test.settings.Check(r.a.judge().project)
		if (err == nil) != (test.want == "") || err != nil && (!strings.Contains(err.Error(), test.want) || strings.Contains(err.Error(), token)) {
			t.Errorf("got %v, want %q", err, test.want)
		}
	}
}

func TestStoredSettingsTellNoSecretsFromAll(t *testing.T) {
	var got Settings
	if err := json.Unmarshal(must(json.Marshal(Settings{Secrets: new([]string(nil))}))(t), &got); err != nil || got.Secrets == nil {
		t.Errorf("got %+v, %v, want an empty list of secrets", got, err)
	}
}

func FuzzRules(f *testing.F) {
	f.Add("*.example.com", "X-Key", "Bearer ${e2b.secrets.a}${e2b.secrets.b}")
	f.Fuzz(func(t *testing.T, host, header, value string) {
		if got, ok := decodeBasic("basic  " + base64.StdEncoding.EncodeToString([]byte(value))); got != value || ok != (value != "") {
			t.Errorf("%q came back from Basic credentials as %q", value, got)
		}
		compiled, err := withRule(host, header, value).compile()
		if err != nil {
			return
		}
		headers := compiled.headersFor(strings.Replace(must(parseRuleHost(host))(t), "*", "a.b", 1))
		for name, value := range headers {
			if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) || name == "Host" {
				t.Errorf("accepted %q: %q", name, value)
			}
		}
		if len(headers) != 1 {
			t.Errorf("the rule for %q does not apply to it", host)
		}
	})
}
