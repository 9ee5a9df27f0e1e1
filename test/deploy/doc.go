// Package deploy renders the compose files and the Helm chart with the real tools, and gives
// the result to tierq's own loader of settings. It needs neither Docker nor Kubernetes.
package deploy
