package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/internal/report"
	"github.com/grantd/grantd/source"
	"github.com/grantd/grantd/source/git"
	"github.com/grantd/grantd/source/manifest"
	"github.com/grantd/grantd/source/oci"
)

func pushCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "push DIR oci://HOST/REPOSITORY[:TAG]",
		Short: "Validate a folder's declarations, push them as a bundle, and print its digest",
		Example: `  grantd push tenants oci://registry.example.com/tenants:stable
  cosign sign --key cosign.key "registry.example.com/tenants@$(grantd push tenants oci://registry.example.com/tenants:1.4.0)"`,
		Args: cobra.ExactArgs(2),
	}
	var from config.Source
	var to config.OCI
	flags := cmd.Flags()
	flags.StringArrayVar(&from.Exclude, "exclude", nil, "leave out the files that match a `glob`; may be repeated")
	flags.BoolVar(&to.PlainHTTP, "plain-http", false, "the registry has no TLS")
	flags.StringVar(&to.CAFile, "ca-file", "", "a `file` with the registry's private CA")
	flags.StringVar(&to.DockerConfigFile, "docker-config", "", "the Docker config `file` that holds the login (default Docker's own)")
	output := outputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		from.Dir, to.URL = args[0], args[1]
		bundle, err := bundleOf(cmd, from)
		if err != nil {
			return err
		}
		pushed, err := oci.Push(cmd.Context(), to, bundle)
		if err != nil {
			return err
		}
		return show(a, output, pushed, func(p *report.Printer, pushed oci.Pushed) { p.Linef(report.Plain, "%s", pushed.Digest) })
	}
	return cmd
}

// bundleOf returns a folder's valid declarations, with the commit that they came from if there is one.
func bundleOf(cmd *cobra.Command, from config.Source) (*source.Revision, error) {
	read, err := readFolder(cmd.Context(), from, source.Known{})
	if err != nil {
		return nil, err
	}
	if err := validateFiles(cmd, read.Files); err != nil {
		return nil, err
	}
	bundle, err := git.Origin(cmd.Context(), from, read.Files)
	if err != nil {
		return nil, err
	}
	if bundle.Files, err = manifest.WithoutForeign(read.Files); err == nil && len(bundle.Files) == 0 {
		err = fmt.Errorf("%s holds no declaration, so nothing was pushed", from.Dir)
	}
	return bundle, err
}
