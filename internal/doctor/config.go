package doctor

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/grantd/grantd/internal/check"
	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/internal/text"
)

// Config checks a config that has loaded, for what only shows when it is used.
func Config(cfg *config.Config) Check {
	return Check{"config", func(context.Context) []check.Finding {
		findings := []check.Finding{check.Pass(fmt.Sprintf("%s is valid: instance %q, %s", cfg.Path, cfg.Name, text.Count(len(cfg.Stores), "store")))}
		if _, err := cfg.HTTP.WebhookSecret.Read(); err != nil {
			findings = append(findings, check.Fail(err.Error(), provide(cfg.HTTP.WebhookSecret, "the webhook's secret")))
		}
		secrets, others := namedFiles(cfg)
		service, underSudo := serviceOf(cfg.StateDir)
		for _, file := range secrets {
			if info, err := os.Stat(file); err == nil && info.Mode()&0o004 != 0 {
				mend := "chmod o-r " + shellWord(file)
				if underSudo && ownerOf(info) != service.uid && !loadedBySystemd(file) {
					mend = service.letRead(file) + " && " + mend
				}
				findings = append(findings, check.Warn(file+" holds a secret, and its mode lets every user read it", mend))
			}
		}
		if underSudo {
			findings = append(findings, service.checkReads(slices.DeleteFunc(append(others, secrets...), loadedBySystemd), cfg.Path == config.SystemFile)...)
		}
		return findings
	}}
}

// loadedBySystemd reports whether the service gets a copy of the file, and need not read it.
func loadedBySystemd(file string) bool { return strings.HasPrefix(file, "/etc/credstore/") }

// namedFiles lists the files and folders that the daemon reads, each once.
func namedFiles(cfg *config.Config) (secrets, others []string) {
	secrets = []string{cfg.HTTP.WebhookSecret.File}
	others = slices.Concat([]string{cfg.Path, cfg.Source.Dir}, cfg.Source.Verify.KeyFiles, cfg.Policies)
	if git := cfg.Source.Git; git != nil {
		secrets, others = append(secrets, git.Password.File, git.SSHKeyFile), append(others, git.URL, git.CAFile, git.KnownHostsFile)
	}
	if oci := cfg.Source.OCI; oci != nil {
		others = append(others, oci.CAFile, oci.DockerConfigFile)
	}
	for _, store := range cfg.Stores {
		secrets = append(secrets, store.Password.File, store.TLS.KeyFile, store.ClientCA.KeyFile)
		others = append(others, store.TLS.CAFile, store.TLS.CertFile, store.ClientCA.CertFile)
	}
	paths := func(all []string) []string {
		slices.Sort(all)
		return slices.DeleteFunc(slices.Compact(all), func(path string) bool { return !filepath.IsAbs(path) })
	}
	return paths(secrets), paths(others)
}

func provide(s config.Secret, what string) string {
	if s.Env != "" {
		return fmt.Sprintf("set $%s to %s", s.Env, what)
	}
	if loadedBySystemd(s.File) {
		return fmt.Sprintf("put %s in %s, with mode 0600, and run this command with sudo", what, s.File)
	}
	return fmt.Sprintf("put %s in %s, and let user %s read it", what, s.File, userName(os.Geteuid()))
}
