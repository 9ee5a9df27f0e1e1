package amazon

import (
	"strconv"
	"strings"

	"github.com/goccy/go-json/jsontext"

	"github.com/tierq/tierq/queue"
)

// MaxSettingBytes bounds an attribute's value, since settings stay in memory.
const MaxSettingBytes = 20 << 10

// Extras is the attributes of a queue, topic or subscription that the broker has no setting for.
type Extras struct {
	Prefix   string // keeps one API's entries in Settings.Extra apart from the others'; it is stored, so it must not change
	Settings *queue.Settings
}

// Get returns "" for an attribute that is not set.
func (e Extras) Get(name string) string { return e.Settings.Extra[e.Prefix+name] }

// Set stores an attribute. An empty value removes it.
func (e Extras) Set(name, value string) {
	if value == "" {
		delete(e.Settings.Extra, e.Prefix+name)
		return
	}
	if e.Settings.Extra == nil {
		e.Settings.Extra = map[string]string{}
	}
	e.Settings.Extra[e.Prefix+name] = value
}

// SetJSON stores a JSON object without its white space, and with its members in the order given.
func (e Extras) SetJSON(name, value string) error {
	text := jsontext.Value(value)
	if value != "" && (text.Compact() != nil || text.Kind() != '{') {
		return BadValue(name, "it must be a JSON object")
	}
	e.Set(name, string(text))
	return nil
}

// CheckSetting refuses a value that is too long, or that could not be read back.
func CheckSetting(name, value string, maxBytes int) error {
	if len(value) > maxBytes || !IsText(value) {
		return BadValue(name, "it must be text of at most "+strconv.Itoa(maxBytes)+" bytes")
	}
	return nil
}

// BadValue refuses the value of an attribute.
func BadValue(name, reason string) error {
	// Amazon refuses a policy whose principal is too new to be known, so Terraform retries for minutes on SQS's usual words
	// and on SNS's usual code. A policy that tierq refuses stays refused, so it gets neither.
	if name == Policy {
		return InvalidPolicy.Errorf("The %s is refused: %s.", name, reason)
	}
	return InvalidAttributeValue.Errorf("Invalid value for the parameter %s: %s.", name, reason)
}

// ParseCount reads an attribute that is an integer from low to high.
func ParseCount(name, value string, low, high int) (int, error) {
	n, err := strconv.Atoi(value)
	if err != nil || n < low || n > high {
		return 0, BadValue(name, "it must be an integer from "+strconv.Itoa(low)+" to "+strconv.Itoa(high))
	}
	return n, nil
}

// ParseChoice reads an attribute that has two values, in any letter case.
func ParseChoice(name, value, off, on string) (bool, error) {
	if !strings.EqualFold(value, off) && !strings.EqualFold(value, on) {
		return false, BadValue(name, "it must be "+on+" or "+off)
	}
	return strings.EqualFold(value, on), nil
}
