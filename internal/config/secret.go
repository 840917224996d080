package config

import (
	"fmt"
	"os"
	"strings"

	"github.com/grantd/grantd/internal/secret"
	"github.com/grantd/grantd/internal/text"
)

// Secret says where a secret is kept: in a file or in an environment variable.
type Secret struct {
	File string `yaml:"File"`
	Env  string `yaml:"Env"`

	unset string // a variable in File that had no value when the config was loaded
}

// IsSet reports whether the config names a place.
func (s Secret) IsSet() bool { return s != Secret{} }

// Read returns the secret as it is now, without a file's last line ending. It is empty if none is set.
func (s Secret) Read() (secret.Text, error) {
	switch {
	case s.unset != "":
		return "", fmt.Errorf("read secret: the environment variable %s, which its path uses, is not set", s.unset)
	case s.File != "":
		data, err := os.ReadFile(s.File)
		if err == nil {
			data, err = text.Decode(data)
		}
		if err != nil {
			return "", fmt.Errorf("read secret: %w", err)
		}
		return secret.Text(strings.TrimRight(string(data), "\r\n")), nil
	case s.Env != "":
		value, ok := os.LookupEnv(s.Env)
		if !ok {
			return "", fmt.Errorf("read secret: the environment variable %s is not set", s.Env)
		}
		return secret.Text(value), nil
	}
	return "", nil
}
