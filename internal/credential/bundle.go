package credential

import (
	"encoding/pem"
	"strings"

	"github.com/grantd/grantd/internal/text"
)

// Certificates returns the certificates of a PEM file and nothing else, so that a CA file which also
// holds its key does not hand that key to tenants.
func Certificates(file []byte) string {
	file, _ = text.Decode(file) // what cannot be decoded holds no certificate
	var certificates strings.Builder
	for block, rest := pem.Decode(file); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" {
			certificates.Write(pem.EncodeToMemory(block))
		}
	}
	return certificates.String()
}
