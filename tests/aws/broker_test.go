//go:build terraform

package aws

import (
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"maps"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/tests/aws/iam"
	"github.com/paddock-sandbox/paddock/tests/rig"
	"github.com/paddock-sandbox/paddock/tests/tfrig"
)

func TestBroker(t *testing.T) {
	t.Parallel()
	tfrig.EachCLI(t, func(t *testing.T, cli string) {
		t.Parallel()
		a, ca := newAccount(t), newAuthority(t)
		certificate := ca.issue(t, "*.broker.example.com")
		chainAndKey := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Certificate[0]})) +
			string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: rig.Must(x509.MarshalPKCS8PrivateKey(certificate.PrivateKey))(t)}))
		w := newWorkspace(t, cli, append(a.Env(), "TF_VAR_image_id="+a.image(), "TF_VAR_certificate_secret_arn="+a.putSecret("certificate", chainAndKey))...)
		w.Write("main.tf", testdata(t, "broker.tf"))
		w.Run("init")
		w.Apply("-parallelism=30")

		state := resources(t, w)
		// The password is taken from what RDS was told, so a replica's login shows that the secret agrees with it.
		master := login{"broker", a.Calls("CreateDBInstance")[0].Form.Get("MasterUserPassword")}
		token := a.secret(w.Output("operator_token_secret_arn"))
		encoded := elements(a.call("ec2", "DescribeInstanceAttribute", "Attribute=userData", "InstanceId="+state["aws_instance.replica[a]"].text("id")), "value")
		userData := string(rig.Must(base64.StdEncoding.DecodeString(encoded[0]))(t))
		wantNoSecret(t, map[string]string{"the state": w.State(), "the user data": userData},
			map[string]string{"the registry's password": master.Password, "the operator's token": token})
		// Both databases have one name in moto, so only one replica is started.
		if cli == tfrig.OpenTofu {
			bootReplica(t, a, ca, userData, master, token)
			checkReplicaCalls(t, a, rig.Must(iam.Parse(state["aws_iam_role_policy.replica"].text("policy")))(t))
		}

		addresses := w.Output("brokers")
		report := w.Report("apply", "-auto-approve", `-var=flags_of_b=["--log-level=debug"]`)
		rig.Check(t, report.Err)
		maps.DeleteFunc(report.Changes, func(address, _ string) bool { return strings.Contains(address, ".ephemeral.") }) // OpenTofu lists each that it opens
		want(t, "what a change to one replica changes", slices.Sorted(maps.Keys(report.Changes)),
			`module.broker.aws_eip_association.replica["b"]`, `module.broker.aws_instance.replica["b"]`)
		want(t, "the addresses", []string{w.Output("brokers")}, addresses)

		snapshot := w.Output("final_snapshot")
		w.Destroy("-parallelism=30")
		want(t, "the state", slices.Collect(maps.Keys(resources(t, w))))
		want(t, "the snapshots", elements(a.call("rds", "DescribeDBSnapshots", "DBSnapshotIdentifier="+snapshot), "DBSnapshotIdentifier"), snapshot)
	})
}

// bootReplica does the work of cloud-init and systemd: it runs the user data's script, and a real broker with its flags.
// Only the paths and the addresses are changed.
func bootReplica(t *testing.T, a account, ca authority, userData string, master login, token string) {
	var config struct {
		Files []struct{ Path, Content string } `json:"write_files"`
	}
	rig.Check(t, json.Unmarshal([]byte(strings.TrimPrefix(userData, "#cloud-config\n")), &config))
	dir, roots := t.TempDir(), filepath.Join(t.TempDir(), "ca.pem")
	rig.Check(t, os.WriteFile(roots, []byte(ca.pem()), 0o644))
	const address = "127.0.0.2:4443" // a parallel test's host has 443 and 9100 at every address
	moved := strings.NewReplacer("/var/lib/paddock-broker", dir, "/usr/share/paddock/rds-ca.pem", roots, "=:443", "="+address, "=:9100", "=127.0.0.2:9101")
	files, variables := map[string]string{}, map[string]string{}
	env := append(os.Environ(), "STATE_DIRECTORY="+dir, "AWS_ENDPOINT_URL="+a.URL, "AWS_ACCESS_KEY_ID="+hostAccessKey,
		"PATH="+rig.Must(filepath.Abs("testdata"))(t)+":"+os.Getenv("PATH"))
	for _, file := range config.Files {
		files[file.Path] = moved.Replace(file.Content)
	}
	for line := range strings.SplitSeq(files["/etc/paddock/broker.env"]+files["/etc/paddock/broker-secrets.env"], "\n") {
		if name, value, ok := strings.Cut(line, "="); ok {
			variables[name], env = value, append(env, line)
		}
	}
	run := func(name string, args ...string) ([]byte, error) {
		cmd := exec.Command(name, args...)
		cmd.Env = env
		return cmd.CombinedOutput()
	}
	if out, err := run("sh", "-c", files["/etc/paddock/fetch-broker-secrets.sh"]); err != nil {
		t.Fatalf("fetching the secrets: %v\n%s", err, out)
	}
	want(t, "the key's mode", []os.FileMode{rig.Must(os.Stat(filepath.Join(dir, "tls.pem")))(t).Mode()}, 0o600)

	startDatabase(t, ca, rig.Must(url.Parse(variables["PADDOCK_BROKER_REGISTRY"]))(t).Hostname(), "10.81.2.10", "broker", master)
	broker := exec.Command(rig.Program("paddock-broker"), append([]string{"serve", "--dir", dir}, strings.Fields(variables["PADDOCK_BROKER_FLAGS"])...)...)
	broker.Env = env
	defer startDaemon(t, broker)()
	env = append(slices.Clone(env), "PADDOCK_BROKER_TOKEN="+token)
	rig.Eventually(t, func() error {
		out, err := run(rig.Program("paddock-broker"), "tenant", "add", "acme", "--address="+address, "--name=a.broker.example.com", "--ca="+roots)
		if err != nil {
			return fmt.Errorf("adding a tenant: %w: %s", err, out)
		}
		return nil
	})
}

func checkReplicaCalls(t *testing.T, a account, policy iam.Policy) {
	var effects []iam.Effect
	for _, call := range a.Calls() {
		if call.AccessKey == hostAccessKey {
			var body struct{ SecretID string }
			rig.Check(t, json.Unmarshal(call.Body, &body))
			effects = append(effects, policy.Decide(iam.Request{Action: call.Service + ":" + call.Action, Resource: body.SecretID}))
		}
	}
	want(t, "the replica's calls", effects, iam.Allow, iam.Allow, iam.Allow)
	other := iam.Request{Action: "secretsmanager:GetSecretValue", Resource: a.putSecret("other", "not the broker's")}
	want(t, "another secret", []iam.Effect{policy.Decide(other)}, iam.Silent)
}
