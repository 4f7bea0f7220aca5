package console

import (
	"cmp"
	"errors"
	"fmt"
	"testing"

	"github.com/paddock-sandbox/paddock/api/client"
	"github.com/paddock-sandbox/paddock/api/rest"
	"github.com/paddock-sandbox/paddock/dataplane/audit"
	"github.com/paddock-sandbox/paddock/tests/rig"
)

func TestAReviewer(t *testing.T) { newStage(t).play(t, "reviewer.test.js") }

func TestRoles(t *testing.T) {
	s := newStage(t)
	other := s.As(t, "payments").New(t, rest.NewSandbox{})
	s.play(t, "roles.test.js", "OTHER_SANDBOX="+other.ID)
}

// An agent gets a grant, and then makes more requests than the page lists.
func TestApprovals(t *testing.T) {
	s, ctx := newStage(t).in(t, "support"), t.Context()
	granted, pest := s.New(t, rest.NewSandbox{}), s.New(t, rest.NewSandbox{})
	granted.Sh(t, "curl -s http://rates.example.com/ >/dev/null 2>&1 &")
	var grant string
	rig.Eventually(t, func() error {
		list, err := client.Result[[]rest.Approval](s.API.ListApprovals(ctx, &rest.ListApprovalsParams{SandboxID: &granted.ID}))
		if len(list) == 0 {
			return cmp.Or(err, errors.New("it has not asked"))
		}
		grant = list[0].ApprovalID
		return nil
	})
	rig.Check(t, client.Check(s.API.DecideApproval(ctx, grant, rest.Decision{Approve: new(true)})))
	for i := range 301 {
		review := rig.Must(client.Result[rest.Approval](s.API.RequestReview(ctx, pest.ID, rest.NewReview{Message: fmt.Sprint("attempt ", i+1)})))(t)
		rig.Check(t, client.Check(s.API.DecideApproval(ctx, review.ApprovalID, rest.Decision{Approve: new(false)})))
	}
	s.play(t, "approvals.test.js", "GRANT="+grant)
}

func TestTemplates(t *testing.T) { newStage(t).in(t, "research").play(t, "templates.test.js") }

func TestBadInput(t *testing.T) { newStage(t).play(t, "input.test.js") }

func TestTheKeyboard(t *testing.T) { newStage(t).play(t, "keyboard.test.js") }

func TestALostConnection(t *testing.T) {
	s := newStage(t)
	s.play(t, "connection.test.js", "BROKER_PID_FILE="+s.Path("broker.pid"))
}

func TestAnExpiredSignIn(t *testing.T) {
	s := newStage(t)
	s.SetPolicy(t, s.Policy) // to have it put back, however the test ends
	s.play(t, "expiry.test.js", "POLICY_FILE="+s.Path("policy.hcl"))
}

func TestDisplaySizes(t *testing.T) { newStage(t).play(t, "sizes.test.js") }

func TestTheParsers(t *testing.T) { newStage(t).play(t, "parsers.test.js") }

// A host records 200 of a sandbox's events a second, so these go straight into its log while it is stopped.
func TestAHundredThousandEvents(t *testing.T) {
	s := newStage(t)
	sandbox := s.New(t, rest.NewSandbox{})
	host := rig.Must(client.Result[rest.Status](s.API.GetSandboxStatus(t.Context(), sandbox.ID)))(t).HostID
	s.Restart(t, func() {
		log := rig.Must(audit.Start(t.Context(), audit.Config{Dir: s.Path("host/events"), Host: host}))(t)
		for i := range 100_000 {
			rig.Check(t, log.Record(t.Context(), audit.Event{
				Type: "file.write", Project: "default", Sandbox: sandbox.ID, Message: fmt.Sprintf("write part-%06d", i), Detail: map[string]string{"call": fmt.Sprint("call", i)},
			}))
		}
		rig.Check(t, log.Close())
	})
	s.play(t, "flood.test.js", "SANDBOX="+sandbox.ID)
}
