package config

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var update = flag.Bool("update", false, "rewrite configs/tierq.yaml and docs/reference/settings.md")

const manual = `# Settings

This page lists the settings of 'tierq serve'. You can give each one as a flag, as an environment variable, or as a key
in a YAML file. A flag overrides a variable, and a variable overrides the file. If a key is unknown or a value is bad,
the server refuses to start, and names the file and line.

<!-- run: server -->
'''sh
echo "hot-age: 10m" > tierq.yaml
TIERQ_MEMORY=1GiB tierq serve --config tierq.yaml --log-format json
'''

| Flag and key | Variable | Default | Meaning |
|---|---|---|---|
%s
## Values

- A duration is a number of seconds, or has units from 'ms' to 'w': '90', '90s', '1h30m', '7d', '2 hours'.
- A schedule is as in a crontab. Sunday is 0 or 7, and names may be in any case: '15 4 * * 7', '0 3 * * Fri-Sun'.
- A path is on this machine, and may start with '~'. A URL is refused.
- A size is a number of bytes, or has a unit. 'Ki', 'Mi', 'Gi' and 'MiB' count in 1024s; 'K', 'M', 'G' and 'MB' in 1000s.
- In the file, a setting that takes several values also takes a YAML list: 'cluster-etcd: [a:2379, b:2379]'.
- Each secret setting has a companion, such as 'root-token-file', for the secrets that Docker, Kubernetes and systemd mount. The file holds only the value, and must not be empty.
- Keys ignore case, '-' and '_'. An empty variable, or a key with no value, counts as not given.
- 'GOGC' and 'GOMEMLIMIT', if set, replace the values that tierq derives from 'memory'.

<!-- Generated from server/config by: go test ./server/config -update -->
`

const example = `# Settings for "tierq serve --config FILE". Every line shows the default; remove the # to change it.
# A flag or a TIERQ_* variable beats this file. See docs/reference/settings.md.
`

// description turns the text for --help into prose.
func description(s *setting) string {
	summary := regexp.MustCompile("`[A-Z:]+`").ReplaceAllStringFunc(s.summary, func(argument string) string {
		if argument = strings.Trim(argument, "`"); strings.HasPrefix(argument, "URL") || argument == "HOST:PORT" {
			return strings.Replace(argument, "URLS", "URLs", 1)
		}
		return strings.ToLower(argument)
	})
	return strings.ToUpper(summary[:1]) + summary[1:] + ". " + s.details
}

func renderManual() string {
	var rows strings.Builder
	for _, s := range append([]*setting{fileSetting}, settings...) {
		name, fallback := "`"+s.name+"`", ""
		if s == fileSetting {
			name += " (not a key)"
		}
		if s.fallback != "" {
			fallback = "`" + s.fallback + "`"
		}
		meaning := regexp.MustCompile(`"(.*?)"`).ReplaceAllString(description(s), "`$1`")
		fmt.Fprintf(&rows, "| %s | `%s` | %s | %s |\n", name, s.variable(), fallback, meaning)
	}
	return fmt.Sprintf(strings.ReplaceAll(manual, "'", "`"), rows.String())
}

func renderExample() string {
	text := example
	for _, s := range settings {
		value := s.fallback
		if value == "" || value[0] == '@' {
			value = `"` + value + `"`
		}
		text += fmt.Sprintf("\n# %s\n#%s: %s\n", strings.ReplaceAll(description(s), ". ", ".\n# "), s.name, value)
	}
	return text
}

func TestGeneratedFilesAreCurrent(t *testing.T) {
	for path, want := range map[string]string{"../../docs/reference/settings.md": renderManual(), "../../configs/tierq.yaml": renderExample()} {
		if *update {
			require.NoError(t, os.WriteFile(path, []byte(want), 0o644))
		}
		got, err := os.ReadFile(path)
		require.NoError(t, err)
		require.Equal(t, want, string(got), "run: go test ./server/config -update")
	}
}

func TestTheExampleShowsTheDefaults(t *testing.T) {
	want, err := load(t, "")
	require.NoError(t, err)
	for _, file := range []string{renderExample(), regexp.MustCompile(`(?m)^#(\w)`).ReplaceAllString(renderExample(), "$1")} {
		got, err := load(t, file)
		require.NoError(t, err)
		require.Equal(t, want, got)
	}
}
