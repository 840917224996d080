package git

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/ProtonMail/go-crypto/openpgp"
	pgperrors "github.com/ProtonMail/go-crypto/openpgp/errors"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/object"
	"github.com/hiddeco/sshsig"
	"golang.org/x/crypto/ssh"

	"github.com/grantd/grantd/source"
	"github.com/grantd/grantd/source/internal/keyfile"
)

const (
	pgpKeyStart       = "-----BEGIN PGP PUBLIC KEY BLOCK-----"
	pgpSignatureStart = "-----BEGIN PGP SIGNATURE-----"
	sshSignatureStart = "-----BEGIN SSH SIGNATURE-----"
	sshNamespace      = "git"
)

var (
	errNoKey    = errors.New("holds no public key: give the output of `gpg --export --armor`, or an SSH .pub file")
	errUnsigned = errors.New("is not signed")
)

// keyring holds the keys of source.verify.
type keyring struct {
	digest string
	pgp    openpgp.EntityList
	ssh    []ssh.PublicKey
}

func readKeys(files []string) (keys *keyring, err error) {
	keys = &keyring{}
	keys.digest, err = keyfile.Each(files, keys.add)
	return keys, err
}

func (k *keyring) add(data []byte) error {
	if bytes.Contains(data, []byte("PRIVATE KEY")) {
		return errors.New("holds a private key: give only its public half")
	}
	// go-crypto reads one block, and people join several exports into one file.
	if blocks := strings.Split(string(data), pgpKeyStart)[1:]; len(blocks) > 0 {
		for _, block := range blocks {
			entities, err := openpgp.ReadArmoredKeyRing(strings.NewReader(pgpKeyStart + block))
			if err != nil {
				return err
			}
			k.pgp = append(k.pgp, entities...)
		}
		return nil
	}
	if entities, err := openpgp.ReadKeyRing(bytes.NewReader(data)); err == nil && len(entities) > 0 {
		k.pgp = append(k.pgp, entities...)
		return nil
	}
	return k.addSSH(data)
}

// addSSH reads .pub files, and allowed_signers lines whose principals stand where options would.
func (k *keyring) addSSH(data []byte) error {
	before, number := len(k.ssh), 0
	for line := range bytes.Lines(data) {
		number++
		if line = bytes.TrimSpace(line); len(line) == 0 || line[0] == '#' {
			continue
		}
		key, _, options, _, err := ssh.ParseAuthorizedKey(bytes.Replace(line, []byte(` namespaces="git" `), []byte(" "), 1))
		if err != nil && len(k.ssh) == before && !bytes.Contains(line, []byte(" AAAA")) {
			return errNoKey
		}
		// To ignore valid-before or cert-authority would trust more than the file says.
		if err != nil || slices.ContainsFunc(options, func(o string) bool { return o == "cert-authority" || strings.Contains(o, "=") }) {
			return fmt.Errorf("line %d is not a plain SSH public key, or has options that grantd cannot honour", number)
		}
		k.ssh = append(k.ssh, key)
	}
	if len(k.ssh) == before {
		return errNoKey
	}
	return nil
}

// verify accepts a tip if one of the keys signed its commit, or the annotated tag that led to it.
func (k *keyring) verify(store objects, t tip, commit *object.Commit) error {
	const mend = "sign it with a key that source.verify lists"
	commitErr := k.check(commit.PGPSignature, commit.EncodeWithoutSignature)
	if commitErr == nil {
		return nil
	}
	if t.object == t.commit {
		return source.Refuse("it %v: %s", commitErr, mend)
	}
	var tag object.Tag
	if err := decode(store, t.object, plumbing.TagObject, &tag); err != nil {
		return err
	}
	name := strings.TrimPrefix(t.ref.String(), "refs/tags/")
	tagErr := k.check(tag.PGPSignature, tag.EncodeWithoutSignature)
	if tagErr == nil {
		// The commit that a server lists beside a tag is only its word, and so is the ref's name.
		if target, err := peel(store, t.object); err != nil || target != t.commit {
			tagErr = errors.New("was signed for another commit")
		} else if tag.Name != name {
			tagErr = fmt.Errorf("was signed under the name %q", tag.Name)
		}
	}
	if tagErr != nil {
		return source.Refuse("it %v, and the tag %s %v: %s", commitErr, name, tagErr, mend)
	}
	return nil
}

// check returns what is wrong with a signature, worded to follow the name of what was signed.
func (k *keyring) check(signature string, encode func(plumbing.EncodedObject) error) error {
	if signature == "" {
		return errUnsigned
	}
	var payload plumbing.MemoryObject
	if err := encode(&payload); err != nil {
		return fmt.Errorf("is malformed (%w)", err)
	}
	signed, err := payload.Reader()
	if err != nil {
		return fmt.Errorf("is malformed (%w)", err)
	}
	switch {
	case strings.HasPrefix(signature, sshSignatureStart):
		return k.checkSSH(signed, signature)
	case strings.HasPrefix(signature, pgpSignatureStart):
		_, err := openpgp.CheckArmoredDetachedSignature(k.pgp, signed, strings.NewReader(signature), nil)
		if errors.Is(err, pgperrors.ErrUnknownIssuer) {
			return errors.New("is signed by an unknown PGP key")
		}
		return badSignature(err)
	}
	return errors.New("has a signature that is neither PGP nor SSH")
}

func (k *keyring) checkSSH(signed io.Reader, armored string) error {
	signature, err := sshsig.Unarmor([]byte(armored))
	if err != nil {
		return badSignature(err)
	}
	for _, key := range k.ssh {
		if bytes.Equal(key.Marshal(), signature.PublicKey.Marshal()) {
			return badSignature(sshsig.Verify(signed, signature, key, signature.HashAlgorithm, sshNamespace))
		}
	}
	return fmt.Errorf("is signed by the unknown SSH key %s", ssh.FingerprintSHA256(signature.PublicKey))
}

func badSignature(err error) error {
	if err != nil {
		return fmt.Errorf("has a bad signature (%w)", err)
	}
	return nil
}
