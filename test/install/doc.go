// Package install tests tierq as it reaches its users: the Go client in another module
// and, with "make test-install", the installed binary, the archive, the Debian package
// under systemd, the Dockerfile's commands, and the proxy settings of configs/nginx.conf.
//
// Invariant: packages are installed only in a Debian system of the test's own, which
// runs with a network of its own. The releases come from the last commit, not the working tree.
package install
