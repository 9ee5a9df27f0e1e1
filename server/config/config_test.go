package config

import (
	"context"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/stretchr/testify/require"
	"github.com/urfave/cli/v3"
)

func load(t *testing.T, file string, flags ...string) (c Config, err error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "tierq.yaml")
	require.NoError(t, os.WriteFile(path, []byte(file), 0o600))
	command := &cli.Command{Flags: Flags(), Action: func(_ context.Context, command *cli.Command) error {
		c, err = Load(command)
		return nil
	}}
	require.NoError(t, command.Run(t.Context(), append([]string{"serve", "--config", path}, flags...)))
	return c, err
}

func TestAFlagBeatsAVariableWhichBeatsTheFile(t *testing.T) {
	t.Setenv("TIERQ_HOT_AGE", "2s")
	t.Setenv("TIERQ_WARM_AGE", "2s")
	t.Setenv("TIERQ_DEFAULT_HISTORY", "")
	t.Setenv("HOME", "/home/someone")
	c, err := load(t, "hot-age: 1\nwarm-age: 1\ndefault-history: 1\ndata-dir: ~/q", "--hot-age", "3s")
	require.NoError(t, err)
	require.Equal(t, 3*time.Second, c.Tiers.HotAge)
	require.Equal(t, 2*time.Second, c.Tiers.WarmAge)
	require.Equal(t, time.Second, c.Defaults.History)
	require.Equal(t, "/home/someone/q", c.DataDir)
	require.EqualValues(t, DefaultMemory, c.Memory)
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const plain = "# mine\ndata-dir: données\n\nhot-age: 90s\n"
	inUTF16 := func(order binary.AppendByteOrder) string {
		var data []byte
		for _, unit := range utf16.Encode([]rune("\ufeff" + plain)) {
			data = order.AppendUint16(data, unit)
		}
		return string(data)
	}
	for name, file := range map[string]string{
		"plain":     plain,
		"BOM":       "\ufeff" + plain,
		"CRLF":      strings.ReplaceAll(plain, "\n", "\r\n"),
		"UTF-16LE":  inUTF16(binary.LittleEndian),
		"UTF-16BE":  inUTF16(binary.BigEndian),
		"spellings": "dataDir: ' données '\nTIERQ_HOT_AGE: 1 Minute, 30 secs\nlog_level: INFO",
		"markers":   "---\n" + plain + "memory:\n---\n",
		"comments":  plain + "memory: # later\ncold-url: '' #none\nroot-token: '#$Ecret-with-a-$DOLLAR-in-it'",
		"JSON":      `{"data_dir": "données", "hot_age": 90}`,
	} {
		c, err := load(t, file)
		require.NoError(t, err, name)
		require.Equal(t, "données", c.DataDir, name)
		require.Equal(t, 90*time.Second, c.Tiers.HotAge, name)
	}
}

func TestAListIsTheSameAsItsText(t *testing.T) {
	const rest = "\ncluster-peers: [a:9324, b:9324]\ncold-url: s3://bucket/prefix"
	want, err := load(t, "keys: a:one:secret:send,read a:two:secret:admin\ncluster-etcd: a:2379,b:2379"+rest)
	require.NoError(t, err)
	got, err := load(t, "keys:\n  - a:one:secret:send,read\n  - a:two:secret:admin\ncluster-etcd: [a:2379, b:2379]"+rest)
	require.NoError(t, err)
	require.Len(t, got.Seeds, 2)
	require.Equal(t, want, got)
}

func TestASecretComesFromAFile(t *testing.T) {
	write := func(text string) string {
		path := filepath.Join(t.TempDir(), "secret")
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
		return path
	}
	token := write("\ufefffrom-a-file\r\n")
	c, err := load(t, "root-token: overridden\nkeys-file: "+write("a:one:secret:send\na:two:secret:read\n"), "--root-token-file", token)
	require.NoError(t, err)
	require.Equal(t, "from-a-file", c.RootToken)
	require.Len(t, c.Seeds, 2)

	for file, want := range map[string]string{
		"root-token-file: " + write("\n"):                "secret is empty",
		"root-token-file: " + token + ".missing":         "no such file",
		"root-token-file: " + write("hunter2 x"):         "without spaces",
		"root-token: hunter2\nroot-token-file: " + token: "are both set",
	} {
		_, err := load(t, file)
		require.ErrorContains(t, err, want)
		require.NotContains(t, err.Error(), "hunter2")
	}

	t.Setenv("TIERQ_ROOT_TOKEN_FILE", token)
	c, err = load(t, "", "--root-token", "from-a-flag")
	require.NoError(t, err)
	require.Equal(t, "from-a-flag", c.RootToken)
}

func TestABadFileIsExplained(t *testing.T) {
	for file, want := range map[string]string{
		"\nmemroy: 1G":                            `tierq.yaml:2: unknown setting "memroy"; the nearest is memory`,
		"\n\nhot_age: soon":                       `tierq.yaml:3: hot_age: "soon" is not a duration`,
		"hot-age: 1\nhotAge: 2":                   "tierq.yaml:2: hot-age is already set on line 1",
		"hot-age: 0":                              "not from 1ms to",
		"default-visibility: 8d":                  "not from 0s to 7d",
		"memory: 512":                             `"512" is 512B, and the least is 160MiB`,
		"listen: [a, b]":                          "listen takes one value",
		"keys: [{a: hunter2}]":                    "no keys or lists inside",
		"keys:\n- ${hunter2}":                     "not expanded",
		"listen: 9324":                            "not HOST:PORT",
		"memory=1G":                               `line 1: expected "key: value"`,
		"archive-schedule: */5 * * * *":           "quote a value that starts with *",
		"archive-schedule: often":                 "five cron fields",
		"config: other.yaml":                      "cannot name another",
		"log-level: loud\nlog-format: x":          "tierq.yaml:2: log-format",
		"redis-url: http://:hunter2@h":            "not a Redis URL",
		"keys: a:b:hunter2":                       "keys: key 1: write TENANT",
		"keys: a:b:send:hunter2":                  "its scopes must be",
		"root-token: hunter2 x":                   "without spaces",
		"tls-key: k.pem":                          "tls-cert must be too",
		"public-url: http://u:hunter2@h":          "without a user",
		"trusted-proxies: ::1, proxy":             `"proxy" is not an IP address`,
		"region: us east":                         "not a region",
		"storage-encrypted: maybe":                "not true or false",
		"root-token: !hunter2":                    "put quotes around",
		"root-token: &hunter2":                    "put quotes around",
		"root-token: #hunter2\nmemory: 1G":        "put quotes around",
		"root-token: ${THE_OPERATORS_ROOT_TOKEN}": "set TIERQ_ROOT_TOKEN instead",
		"redis-url: redis://:${hunter2}@h":        "not expanded",
		"data-dir: $HOME/q":                       "not expanded",
		"data-dir: “/srv/q”":                      "curly quotes",
		"hot-age: 1\nmemory:\u00a01G":             "line 2 has a no-break space",
		"data-dir: caf\xe9":                       "UTF-8",
		strings.Repeat("#", 1<<20+1):              "too large",
	} {
		_, err := load(t, file)
		require.ErrorContains(t, err, want)
		require.NotContains(t, err.Error(), "hunter2")
	}
}

func TestABadFlagOrVariableIsNamed(t *testing.T) {
	t.Setenv("TIERQ_MEMORY", "lots")
	_, err := load(t, "", "--data-dir", "")
	require.ErrorContains(t, err, `TIERQ_MEMORY: "lots" is not a size`)
	require.ErrorContains(t, err, "--data-dir: the path is empty")
}

func TestNoPathSettingTakesAURL(t *testing.T) {
	checked := 0
	for _, s := range append([]*setting{fileSetting}, settings...) {
		if !regexp.MustCompile("`(FILE|FOLDER|PROGRAM)`").MatchString(s.summary) {
			continue
		}
		checked++
		for _, url := range []string{"s3://b/p", "S3:/b/p", " redis://:hunter2@h", "file:///srv/q"} {
			command := &cli.Command{Flags: Flags(), Action: func(_ context.Context, command *cli.Command) error {
				_, err := Load(command)
				return err
			}}
			err := command.Run(t.Context(), []string{"serve", "--" + s.name, url})
			require.ErrorContains(t, err, "--"+s.name+": ")
			require.ErrorContains(t, err, "is a URL")
			require.NotContains(t, err.Error(), "hunter2")
		}
	}
	require.GreaterOrEqual(t, checked, 7)
	for _, path := range []string{"./s3:/b", "backup-12:30", "s3", "/mnt/s3://b"} {
		got, err := ParsePath(path)
		require.NoError(t, err)
		require.Equal(t, path, got)
	}
}

func TestSchedulesTakeWhatACrontabDoes(t *testing.T) {
	c, err := load(t, "archive-schedule: 15 4 * * 7", "--rebalance-window", "* 2-4 * * Fri-Sun")
	require.NoError(t, err)
	require.Equal(t, "15 4 * * 7", c.Tiers.ArchiveSchedule)
}

func TestSizes(t *testing.T) {
	for text, want := range map[string]int64{"0": 0, "512MiB": 512 << 20, "512 mi": 512 << 20, "1G": 1e9, "1.5 GB": 15e8} {
		got, err := ParseSize(text)
		require.NoError(t, err, text)
		require.Equal(t, want, got, text)
	}
	for _, text := range []string{"", "-1", "1,5G", "G", "9EiB", "50%"} {
		_, err := ParseSize(text)
		require.Error(t, err, text)
	}
}

func FuzzParseFile(f *testing.F) {
	f.Add([]byte("hot-age: &a 5m\nwarm-age: *a\nmemory: 1G\n? [x]\n: y\n'': z"))
	f.Fuzz(func(t *testing.T, data []byte) {
		values, _ := parseFile("tierq.yaml", data)
		if c, err := apply(values); err == nil {
			require.NoError(t, c.Defaults.Validate())
			require.GreaterOrEqual(t, c.Memory, int64(MinMemory))
		}
	})
}

func TestTrustedProxiesAreRanges(t *testing.T) {
	c, err := load(t, "trusted-proxies: 10.1.2.3/8,192.0.2.1 ::ffff:192.0.2.9, fd00::/8")
	require.NoError(t, err)
	require.Equal(t, "[10.0.0.0/8 192.0.2.1/32 192.0.2.9/32 fd00::/8]", fmt.Sprint(c.TrustedProxies))
}
