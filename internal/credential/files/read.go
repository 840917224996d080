package files

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/grantd/grantd/internal/credential"
	"github.com/grantd/grantd/internal/text"
)

// maxFile is far above any credential. A larger file is garbled, and is not read.
const maxFile = 4 << 20

func (s *sink) Read(ctx context.Context, refs []credential.Ref) []credential.Found {
	found := make([]credential.Found, len(refs))
	errs := s.each(ctx, refs, func(i int, f *folder) (err error) {
		found[i], err = s.read(f, refs[i])
		return err
	})
	for i, err := range errs {
		if err != nil {
			found[i] = credential.Found{Err: fmt.Errorf("read credential: %w", err)}
		}
	}
	return found
}

func (s *sink) read(f *folder, ref credential.Ref) (credential.Found, error) {
	data, info, err := readFile(f.join(ref.User + envSuffix))
	env := parseEnv(data)
	if err != nil || len(env) == 0 || f.info == nil {
		return credential.Found{}, err
	}
	// A rule that cannot be resolved does not make the credential unreadable. Writing reports it.
	want, ownerErr := s.owners.Load().of(ref)
	clean, _ := formatEnv(env)
	tidy := ownerErr == nil && want.matches(info) && want.fitsFolder(f.info) && clean == string(data)
	found := credential.Found{Credential: credential.Credential{Env: env}}

	inUse := 0
	if f.names[ref.User] {
		inUse = 1
		found.Files = map[string]string{}
		for _, name := range []string{credential.CertFile, credential.KeyFile, credential.CAFile} {
			data, info, err := readFile(filepath.Join(f.path, ref.User, name))
			if err != nil {
				return credential.Found{}, err
			}
			if info != nil {
				found.Files[name] = asIssued(name, data)
				tidy = tidy && want.matches(info) && found.Files[name] == string(data)
			}
		}
		info, err := os.Stat(f.join(ref.User))
		tidy = tidy && err == nil && want.fitsFolder(info)
	}
	found.Untidy = !tidy || len(f.hidden[ref.User]) != inUse
	return found, nil
}

// asIssued undoes what an editor does to a certificate or key, which would change its fingerprint.
func asIssued(name string, data []byte) string {
	decoded, err := text.Decode(data)
	if err != nil || name == credential.CAFile {
		return string(data)
	}
	return strings.ReplaceAll(string(decoded), "\r\n", "\n")
}

// readFile returns nothing for a file that is missing, too large or not a plain file.
func readFile(path string) ([]byte, fs.FileInfo, error) {
	// Without O_NONBLOCK, a named pipe would hang the pass.
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return nil, nil, nil
	}
	if err != nil {
		return nil, nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() || info.Size() > maxFile {
		return nil, nil, err
	}
	data := make([]byte, info.Size())
	if _, err := io.ReadFull(file, data); err != nil {
		return nil, nil, fmt.Errorf("read %s: %w", path, err)
	}
	return data, info, nil
}
