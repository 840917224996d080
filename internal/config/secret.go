package config

import (
	"cmp"
	"fmt"
	"os"
	"regexp"
	"strings"

	"github.com/grantd/grantd/internal/secret"
	"github.com/grantd/grantd/internal/text"
)

var lastLineEnding = regexp.MustCompile(`[\r\n]\s*$`)

// Secret says where a secret is kept: in a file or in an environment variable.
type Secret struct {
	File string `yaml:"File"`
	Env  string `yaml:"Env"`

	unset string // a variable in File that had no value when the config was loaded
}

// IsSet reports whether the config names a place.
func (s Secret) IsSet() bool { return s != Secret{} }

// Read returns the secret as it is now, or nothing if none is set. It drops a last line ending, which
// a variable also has if it comes from a Kubernetes Secret that was made from a file.
func (s Secret) Read() (secret.Text, error) {
	var value string
	switch {
	case s.unset != "":
		return "", fmt.Errorf("read secret: the environment variable %s, which its path uses, is not set", s.unset)
	case s.File != "":
		data, err := text.ReadFile(s.File)
		if err != nil {
			return "", fmt.Errorf("read secret: %w", err)
		}
		value = string(data)
	case s.Env != "":
		var ok bool
		if value, ok = os.LookupEnv(s.Env); !ok {
			return "", fmt.Errorf("read secret: the environment variable %s is not set", s.Env)
		}
	}
	return secret.Text(lastLineEnding.ReplaceAllString(value, "")), nil
}

// Explain adds to a server's refusal of the secret what an editor would not show about it.
func (s Secret) Explain(refusal error) error {
	place := cmp.Or(s.File, "$"+s.Env)
	switch value, err := s.Read(); {
	case !s.IsSet():
		return fmt.Errorf("%w; no passwordFile or passwordEnv is set", refusal)
	case err != nil:
	case value == "":
		return fmt.Errorf("%w; %s is empty", refusal, place)
	case strings.TrimSpace(value.Reveal()) != value.Reveal():
		return fmt.Errorf("%w; %s starts or ends with a space, which counts as part of the password", refusal, place)
	}
	return refusal
}
