package hot

import (
	"bufio"
	"io"
	"log/slog"
	"regexp"
	"strings"
)

const warningsKept = 6

// logLine splits "pid:role date time level text". The level of a warning is #.
var logLine = regexp.MustCompile(`^\d+:\w \d+ \w+ \d+ [\d:.]+ ([.*#-]) (.*)`)

// routineWarning matches what Redis logs as a warning on every start or stop.
var routineWarning = regexp.MustCompile(`^(oO0O|Redis version|Reading config from stdin|Configuration loaded|Server initialized|WARNING)`)

// redisLog passes the output of Redis to tierq's debug log, and keeps the lines
// that could explain its death.
type redisLog struct {
	to           *slog.Logger
	lastWarnings []string // read only after follow has returned
}

func (l *redisLog) follow(output io.Reader) {
	for lines := bufio.NewScanner(output); lines.Scan(); {
		l.note(strings.TrimSpace(lines.Text()))
	}
	_, _ = io.Copy(io.Discard, output) // after an overlong line, Redis must still not block
}

func (l *redisLog) note(text string) {
	level := "#" // errors in the settings are printed bare
	if parts := logLine.FindStringSubmatch(text); parts != nil {
		level, text = parts[1], parts[2]
	}
	if text == "" {
		return
	}
	l.to.Debug("Redis log", "line", text)
	if level == "#" && !routineWarning.MatchString(text) {
		l.lastWarnings = append(l.lastWarnings, text)
		l.lastWarnings = l.lastWarnings[max(0, len(l.lastWarnings)-warningsKept):]
	}
}
