package config

import (
	"fmt"
	"strings"

	"github.com/tierq/tierq/internal/textfile"
)

// withSecretFiles puts a setting NAME-file after each secret one. Docker, Kubernetes and systemd all hand over secrets as files.
func withSecretFiles(declared []*setting) (all []*setting) {
	for _, s := range declared {
		if all = append(all, s); s.isSecret {
			all = append(all, &setting{
				name:    s.name + "-file",
				summary: "read " + s.name + " from this `FILE`",
				details: "It is read once, at start.",
				fileOf:  s,
				set:     s.setFromFile,
			})
		}
	}
	return all
}

// setFromFile refuses an empty file, which would otherwise leave a server without the credential that it was meant to have.
func (s *setting) setFromFile(c *Config, text string) error {
	path, err := ParsePath(text)
	if err != nil || path == "" {
		return err
	}
	secret, err := textfile.ReadSecret(path)
	if err != nil {
		return err
	}
	return s.set(c, secret)
}

// checkOneSource refuses a secret that is given both as a value and as a file by values of one rank, since neither beats the other.
func checkOneSource(values []rawValue) error {
	given := map[*setting]rawValue{}
	for _, v := range values {
		if strings.TrimSpace(v.text) != "" {
			given[v.setting] = v
		}
	}
	for _, v := range values {
		if other, both := given[v.setting.fileOf]; both && given[v.setting] == v {
			return fmt.Errorf("%s and %s are both set: remove one", other.origin, v.origin)
		}
	}
	return nil
}
