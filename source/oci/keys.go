package oci

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/sha512"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"

	"github.com/grantd/grantd/source/internal/keyfile"
)

// keyring holds the keys of source.verify.
type keyring struct {
	digest string
	keys   []crypto.PublicKey
}

func readKeys(files []string) (keys *keyring, err error) {
	keys = &keyring{}
	keys.digest, err = keyfile.Each(files, keys.add)
	return keys, err
}

func (k *keyring) add(data []byte) error {
	block, rest := pem.Decode(data)
	if block == nil {
		return errors.New("holds no PEM public key: give the cosign.pub that `cosign generate-key-pair` made")
	}
	for ; block != nil; block, rest = pem.Decode(rest) {
		if block.Type != "PUBLIC KEY" {
			return fmt.Errorf("holds a block of type %q: give only public keys, such as cosign.pub", block.Type)
		}
		key, err := x509.ParsePKIXPublicKey(block.Bytes)
		if err != nil {
			return err
		}
		k.keys = append(k.keys, key)
	}
	return nil
}

// signed reports whether one of the keys signed the message. cosign 2 hashes with SHA-256 whatever
// the key; cosign 3 picks the hash by the curve, and may sign with Ed25519's pre-hashed form.
func (k *keyring) signed(message, signature []byte) bool {
	sum256, sum384, sum512 := sha256.Sum256(message), sha512.Sum384(message), sha512.Sum512(message)
	return slices.ContainsFunc(k.keys, func(key crypto.PublicKey) bool {
		switch key := key.(type) {
		case *ecdsa.PublicKey:
			return slices.ContainsFunc([][]byte{sum256[:], sum384[:], sum512[:]}, func(sum []byte) bool {
				return ecdsa.VerifyASN1(key, sum, signature)
			})
		case *rsa.PublicKey:
			return rsa.VerifyPKCS1v15(key, crypto.SHA256, sum256[:], signature) == nil
		case ed25519.PublicKey:
			return ed25519.Verify(key, message, signature) ||
				ed25519.VerifyWithOptions(key, sum512[:], signature, &ed25519.Options{Hash: crypto.SHA512}) == nil
		}
		return false
	})
}
