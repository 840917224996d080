// Command etcd is the etcd server at the version in go.mod. Tests run it as a process of its own,
// so that they can kill it, and need neither link it nor slow it with the race detector.
package main

import (
	"os"

	"go.etcd.io/etcd/server/v3/etcdmain"
)

func main() { etcdmain.Main(os.Args) }
