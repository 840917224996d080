package doctor

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/internal/check"
	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/internal/text"
	"github.com/grantd/grantd/policies"
	"github.com/grantd/grantd/source"
	"github.com/grantd/grantd/source/manifest"
	"github.com/grantd/grantd/sync/admit"
)

// Inputs is what decides which declarations are applied.
type Inputs struct {
	Config    *config.Config
	Drivers   map[string]drivers.Driver
	NewSource func(config.Source) (source.Source, error)
	Rules     *policies.Rules
	RulesErr  error // why there are no rules
}

// Checks checks the source, and the signing keys and policies if the config has any.
func (in Inputs) Checks() []Check {
	checks := []Check{{"source", in.checkSource}}
	if len(in.Config.Source.Verify.KeyFiles) > 0 {
		checks = append(checks, Check{"signing keys", in.checkKeys})
	}
	switch files := in.Config.Policies; {
	case in.RulesErr != nil:
		checks = append(checks, Found("policies", check.Fail(in.RulesErr.Error(), "mend that file, or take it out of policies in the config")))
	case len(files) > 0:
		checks = append(checks, Found("policies", check.Pass("the rules in "+text.List(files, 5)+" compile")))
	}
	return checks
}

func (in Inputs) fetch(ctx context.Context, settings config.Source) (*source.Revision, error) {
	from, err := in.NewSource(settings)
	if err != nil {
		return nil, err
	}
	return from.Fetch(ctx, source.Known{})
}

// fetchUnverified leaves the signatures out, so that a fault of the source is told from one of the keys.
func (in Inputs) fetchUnverified(ctx context.Context) (*source.Revision, error) {
	settings := in.Config.Source
	settings.Verify = config.Verify{}
	return in.fetch(ctx, settings)
}

func (in Inputs) checkSource(ctx context.Context) []check.Finding {
	revision, err := in.fetchUnverified(ctx)
	if err != nil {
		return []check.Finding{check.Fail(err.Error(), in.mendSource(err))}
	}
	fetched := check.Pass(fmt.Sprintf("revision %s has %s", text.ShortRevision(revision.ID), text.Count(len(revision.Files), "YAML file")))
	files, err := manifest.Read(nil, revision)
	if err != nil {
		return []check.Finding{fetched, check.Fail(err.Error(), "")}
	}
	resolvers := map[string]admit.Resolver{}
	for name, driver := range in.Drivers {
		resolvers[name] = driver
	}
	admitter, err := admit.New(in.Config, resolvers, in.Rules)
	if err != nil {
		return []check.Finding{fetched, check.Fail(err.Error(), "")}
	}
	return []check.Finding{fetched, judge(admitter.Admit(files))}
}

// judge only warns, since a bad declaration stops nothing but its own tenant.
func judge(result *admit.Result) check.Finding {
	problems, selected := slices.Concat(result.Unreadable, result.Loose), 0
	for _, name := range slices.Sorted(maps.Keys(result.Declarations)) {
		d := result.Declarations[name]
		if !d.Unselected {
			selected++
		}
		problems = append(append(problems, d.Invalid...), d.Denied...)
		for _, collision := range d.Collisions {
			problems = append(problems, collision.Problem)
		}
	}
	switch {
	case len(problems) > 0:
		return check.Warn(fmt.Sprintf("it has %s, the first at %v", text.Count(len(problems), "fault"), problems[0]), "grantd validate lists them all")
	case selected == 0:
		return check.Warn("it declares no tenant for this instance", "commit one, or correct source.paths, source.exclude and selector")
	}
	return check.Pass("it declares " + text.Count(selected, "tenant") + " for this instance, with no fault")
}

func (in Inputs) mendSource(err error) string {
	switch settings := in.Config.Source; {
	case source.IsRefused(err):
		return "" // a refusal says what to change
	case settings.Git != nil:
		return "correct source.git: its url and ref, and for a private repository passwordFile, or sshKeyFile and knownHostsFile"
	case settings.OCI != nil:
		return "correct source.oci: its url and tag, and for a private registry dockerConfigFile and caFile"
	default:
		return "mkdir -p " + shellWord(settings.Dir) + ", or correct source.dir"
	}
}

func (in Inputs) checkKeys(ctx context.Context) []check.Finding {
	revision, err := in.fetch(ctx, in.Config.Source)
	if err == nil {
		return []check.Finding{check.Pass("revision " + text.ShortRevision(revision.ID) + " is signed by one of " + text.List(in.Config.Source.Verify.KeyFiles, 5))}
	}
	if _, unverifiedErr := in.fetchUnverified(ctx); unverifiedErr != nil && unverifiedErr.Error() == err.Error() {
		return []check.Finding{check.Warn("no signature was checked, because the source cannot be fetched", "")}
	}
	sign := "git commit -S"
	if in.Config.Source.OCI != nil {
		sign = "cosign sign --key"
	}
	return []check.Finding{check.Fail(err.Error(), "sign the revision with `"+sign+"`, and list the signer's public key in source.verify.keyFiles")}
}
