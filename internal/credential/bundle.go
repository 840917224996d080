package credential

import (
	"encoding/pem"
	"strings"
)

// Certificates returns the certificates of a PEM file and nothing else, so that a CA file which also
// holds its key does not hand that key to tenants.
func Certificates(file []byte) string {
	var certificates strings.Builder
	for block, rest := pem.Decode(file); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" {
			certificates.Write(pem.EncodeToMemory(block))
		}
	}
	return certificates.String()
}
