// Package keyfile reads the files of source.verify.
package keyfile

import (
	"crypto/sha256"
	"fmt"

	"github.com/grantd/grantd/internal/text"
)

// Each hands the text of each of source.verify's files to add. It returns a digest of them all, by
// which a source knows that its verdict on a revision still stands.
func Each(paths []string, add func(data []byte) error) (string, error) {
	sum := sha256.New()
	for _, path := range paths {
		data, err := text.ReadFile(path)
		if err != nil {
			return "", fmt.Errorf("source.verify: %w", err)
		}
		if err := add(data); err != nil {
			return "", fmt.Errorf("source.verify: %s: %w", path, err)
		}
		sum.Write(data)
	}
	return fmt.Sprintf("%x", sum.Sum(nil)), nil
}
