// Package e2e tests grantd as its users meet it: the built binary, a real Git repository, and real
// servers that the tests log in to with the delivered credentials.
package e2e
