package config

import (
	"cmp"
	"fmt"
	"math"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
)

// ParseSize reads "1048576", "512MiB" or "1.5 GB". As in Kubernetes, Mi counts in
// powers of 1024 and M in powers of 1000.
func ParseSize(text string) (int64, error) {
	bytes, err := humanize.ParseBytes(strings.Join(strings.Fields(text), " "))
	// The library skips commas, and would read "1,5G" as 15G.
	if err != nil || bytes > math.MaxInt64 || strings.Contains(text, ",") {
		return 0, fmt.Errorf("%.80q is not a size: write one such as 512MiB or 1.5G, without commas", text)
	}
	return int64(bytes), nil
}

func formatSize(bytes int64) string {
	return strings.ReplaceAll(humanize.IBytes(uint64(bytes)), " ", "")
}

// urlStart matches a URL's scheme. It matches s3: with any number of slashes, since a tool that cleans paths removes one.
var urlStart = regexp.MustCompile(`(?i)^\s*([a-z][a-z0-9+.-]*://|s3:)`)

// ParsePath reads the name of a local file or folder, and expands ~ as a shell does. It refuses a URL. The error quotes only the
// scheme, since the rest may hold a password.
func ParsePath(path string) (string, error) {
	if scheme := urlStart.FindStringSubmatch(path); scheme != nil {
		return "", fmt.Errorf("%.20s... is a URL, and this takes a path on this machine", scheme[1])
	}
	if path != "~" && !strings.HasPrefix(path, "~/") {
		return path, nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("expand ~: %w", err)
	}
	return filepath.Join(home, path[1:]), nil
}

func parseAddress(text string) (string, error) {
	host, port, err := net.SplitHostPort(text)
	_, portErr := strconv.ParseUint(port, 10, 16)
	if cmp.Or(err, portErr) != nil {
		return "", fmt.Errorf("%.80q is not HOST:PORT, such as 127.0.0.1:9324", text)
	}
	if strings.EqualFold(host, "localhost") {
		host = "127.0.0.1" // whatever a resolver would say
	}
	return net.JoinHostPort(host, port), nil
}

func parseSwitch(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "true", "yes", "on", "1":
		return true, nil
	case "false", "no", "off", "0":
		return false, nil
	}
	return false, fmt.Errorf("%.80q is not true or false", text)
}
