package config

import (
	"github.com/tierq/tierq/auth"
	"github.com/tierq/tierq/broker"
)

// Definitions says which definitions file the server applies as it starts.
type Definitions struct {
	Path   string // empty: none
	Tenant string
	Prune  bool
}

var definitionsSettings = []*setting{{
	name:    "definitions",
	summary: "at start, create and update the queues and topics in this YAML `FILE`",
	details: "A mistake in it stops the start. No message is dropped without definitions-prune.",
	set:     path(func(c *Config) *string { return &c.Definitions.Path }),
}, {
	name:     "definitions-tenant",
	summary:  "apply the definitions in the tenant of this `NAME`",
	details:  "It must exist, or be named in keys.",
	fallback: auth.DefaultTenant,
	set: func(c *Config, text string) error {
		c.Definitions.Tenant = text
		return broker.CheckName("tenant", text)
	},
}, {
	name:     "definitions-prune",
	summary:  "if this `SWITCH` is true, make the tenant exactly as the definitions say",
	details:  "Each start then deletes the queues and topics that the file lacks, with their messages, and applies a shorter retention or history.",
	fallback: "false",
	set:      parsed(parseSwitch, func(c *Config) *bool { return &c.Definitions.Prune }),
}}
