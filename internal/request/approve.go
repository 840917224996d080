// Package request is the commands' side of asking for something: it checks the request, leaves it in
// the journal for a pass to take, and waits for the result.
package request

import (
	"context"
	"fmt"
	"strings"

	"github.com/grantd/grantd/internal/fault"
	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/internal/text"
	"github.com/grantd/grantd/state"
)

// shortestRevision is the fewest digits that may stand for a revision.
const shortestRevision = 7

// Approval is one thing that a person has allowed.
type Approval struct {
	Tenant string `json:"tenant"`
	Store  string `json:"store"`
	Allows string `json:"allows"`
}

// Approve allows what a tenant waits for, or else the removals that are held at a revision. It
// allows exactly what it returns: a removal that grows before the next pass stays held.
func Approve(ctx context.Context, journal *state.Journal, subject string) ([]Approval, error) {
	// The statuses are read first, so that none is newer than the revision.
	statuses, err := journal.Statuses(ctx, "")
	if err != nil {
		return nil, err
	}
	source, err := journal.Source(ctx)
	if err != nil {
		return nil, err
	}
	var approvals []Approval
	var requests []tenant.Request
	var named *tenant.Status
	for i, s := range statuses {
		request := tenant.Request{Kind: tenant.ApproveTenant, Tenant: s.Name, Store: s.Store, Reason: s.Reason}
		allows := ""
		if s.Name == subject {
			named, allows = &statuses[i], allowedBy(s)
		}
		held := s.Held.Since != "" && s.Reason != fault.BrokenFile
		if allows == "" && held && (s.Name == subject || means(subject, source.Revision) || means(subject, s.Held.Since)) {
			request = tenant.Request{Kind: tenant.ApproveRemoval, Tenant: s.Name, Store: s.Store, Removal: s.Held}
			allows = describeRemoval(s.Held)
		}
		if allows != "" {
			approvals, requests = append(approvals, Approval{s.Name, s.Store, allows}), append(requests, request)
		}
	}
	switch {
	case len(requests) > 0:
		_, err = journal.Ask(ctx, requests...)
		return approvals, err
	case named != nil && named.Message != "":
		return nil, fmt.Errorf("tenant %q is %s, which no approval mends: %s", subject, named.State, named.Message)
	case named != nil:
		return nil, fmt.Errorf("tenant %q is %s, and waits for no approval", subject, named.State)
	case means(subject, source.Revision):
		return nil, fmt.Errorf("no removal waits for approval at revision %s", text.ShortRevision(source.Revision))
	}
	return nil, fmt.Errorf("%q is neither a tenant nor a revision with held removals; the revision in force is %s",
		subject, text.ShortRevision(source.Revision))
}

// means reports whether typed text stands for a revision.
func means(typed, revision string) bool {
	digits := func(id string) string { return strings.ToLower(id[strings.Index(id, ":")+1:]) }
	return len(digits(typed)) >= shortestRevision && strings.HasPrefix(digits(revision), digits(typed))
}

func allowedBy(s tenant.Status) string {
	switch s.Reason {
	case fault.RetainedData:
		return "give it the retained data, with new credentials"
	case fault.Vanished:
		return "make " + s.Container.String() + " again, empty"
	case fault.Offered:
		return "take it over from the instance that manages it"
	case fault.DataBack:
		if s.File != "" {
			return "give it the data that came back"
		}
		return "retire the data that came back, and delete it when a new grace ends"
	default:
		return ""
	}
}

func describeRemoval(r tenant.Removal) string {
	if r.Tenant {
		fate := "its data stays"
		if r.Deletes {
			fate = "its data is deleted when the grace ends"
		}
		return "retire the tenant, and lock " + text.Count(len(r.Users), "user") + "; " + fate
	}
	return "retire user " + strings.Join(r.Users, ", ")
}
