package amazon

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"

	"github.com/goccy/go-json/jsontext"
	json "github.com/goccy/go-json/v2"

	"github.com/tierq/tierq/auth"
)

// Keys decide who may do what, so an Allow statement is stored only so that it can be read back. Ignoring a Deny statement would not
// be safe. The one that denies requests without TLS sets Settings.RequireTLS, and a policy with any other is refused.

// Policy is the name of the attribute that holds an access policy.
const Policy = "Policy"

type policyDocument struct {
	Version   string         `json:",omitzero"`
	ID        string         `json:"Id,omitzero"`
	Statement jsontext.Value `json:",omitzero"` // one statement, or a list of them
}

type statement struct {
	Sid, Effect string
	Condition   jsontext.Value
	text        jsontext.Value
}

func parsePolicy(text string) (document policyDocument, statements []statement, err error) {
	if err := json.Unmarshal([]byte(cmp.Or(text, "{}")), &document, json.RejectUnknownMembers(true)); err != nil {
		return document, nil, BadValue(Policy, "it must be a JSON object with a Version, an Id and a Statement at most")
	}
	texts := []jsontext.Value{document.Statement}
	if len(document.Statement) == 0 {
		return document, nil, nil
	}
	if document.Statement.Kind() == '[' {
		texts = nil
		if err := json.Unmarshal(document.Statement, &texts); err != nil {
			return document, nil, BadValue(Policy, "its Statement is not a list")
		}
	}
	for _, text := range texts {
		var s statement
		if err := json.Unmarshal(text, &s); err != nil || s.Effect != "Allow" && !s.deniesInsecure() {
			return document, nil, BadValue(Policy, "each statement's Effect must be Allow, or Deny with the condition that "+
				"aws:SecureTransport is false; tierq enforces no other, so limit access with a key's scopes and prefix")
		}
		s.text = text
		statements = append(statements, s)
	}
	return document, statements, nil
}

// Policy returns the access policy, or "". If the native API has turned RequireTLS off, it leaves out the statements that promise it.
func (e Extras) Policy() string {
	text := e.Get(Policy)
	if text == "" || e.Settings.RequireTLS {
		return text
	}
	document, statements, err := parsePolicy(text)
	if err != nil || !requiresTLS(statements) {
		return text
	}
	text, _ = document.with(slices.DeleteFunc(statements, statement.deniesInsecure)) // what was decoded always encodes
	return text
}

// SetPolicy checks and stores an access policy. RequireTLS follows the coming and going of its statement,
// so a policy that never had one leaves what the native API set.
func (e Extras) SetPolicy(value string) error {
	_, statements, err := parsePolicy(value)
	if err != nil {
		return err
	}
	_, former, _ := parsePolicy(e.Policy()) // it was checked when it was set
	e.Settings.RequireTLS = requiresTLS(statements) || e.Settings.RequireTLS && !requiresTLS(former)
	return e.SetJSON(Policy, value)
}

// with returns the text of the document with other statements, or "" if there are none.
func (d policyDocument) with(statements []statement) (string, error) {
	if len(statements) == 0 {
		return "", nil
	}
	texts := make([]jsontext.Value, len(statements))
	for i, s := range statements {
		texts[i] = s.text
	}
	var err error
	if d.Statement, err = AppendJSON(nil, &texts); err != nil {
		return "", err
	}
	text, err := AppendJSON(nil, &d)
	return string(text), err
}

// editStatements replaces the statements of the policy, which is initial if none is stored. A policy without any is removed.
func (e Extras) editStatements(initial string, edit func([]statement) ([]statement, error)) error {
	document, statements, err := parsePolicy(cmp.Or(e.Policy(), initial))
	if err != nil {
		return err
	}
	if statements, err = edit(statements); err != nil {
		return err
	}
	text, err := document.with(statements)
	if err != nil {
		return err
	}
	if len(text) > MaxSettingBytes {
		return OverLimit.Errorf("A policy has at most %d bytes.", MaxSettingBytes)
	}
	return e.SetPolicy(text)
}

// Permission is the input of AddPermission and RemovePermission.
type Permission struct {
	Label    string
	Accounts []string `json:"AWSAccountIds"`
	Actions  []string
}

var actionPattern = regexp.MustCompile(`^(\*|[A-Za-z]{1,40})$`)

func (r *Permission) check() error {
	switch {
	case r.Label == "":
		return Missing("Label")
	case len(r.Accounts) == 0:
		return Missing("AWSAccountIds")
	case len(r.Actions) == 0:
		return Missing("Actions")
	case !IsName(r.Label):
		return InvalidParameter.Errorf("Label must be 1 to %d letters, digits, hyphens and underscores.", MaxNameLength)
	case slices.ContainsFunc(r.Accounts, func(s string) bool { return !auth.IsAccount(s) }):
		return InvalidParameter.Errorf("Each of AWSAccountIds must be 12 digits.")
	case slices.ContainsFunc(r.Actions, func(s string) bool { return !actionPattern.MatchString(s) }):
		return InvalidParameter.Errorf("Each of Actions must be an action's name, or *.")
	}
	return nil
}

// oneOrMany is a list that a policy writes without brackets when it has one item.
type oneOrMany []string

func (list oneOrMany) MarshalJSON() ([]byte, error) {
	if len(list) == 1 {
		return json.Marshal(list[0])
	}
	return json.Marshal([]string(list))
}

func formatEach(format string, items []string) (list oneOrMany) {
	for _, item := range items {
		list = append(list, fmt.Sprintf(format, item))
	}
	return list
}

func (r *Permission) labels(s statement) bool { return s.Sid == r.Label }

// Add appends a statement to the policy, which is initial if none is stored. service is the prefix of the statement's actions.
func (r *Permission) Add(to Extras, initial, service, resource string) error {
	if err := r.check(); err != nil {
		return err
	}
	type principal struct{ AWS oneOrMany }
	text, err := AppendJSON(nil, &struct {
		Sid, Effect string
		Principal   principal
		Action      oneOrMany
		Resource    string
	}{r.Label, "Allow", principal{formatEach("arn:aws:iam::%s:root", r.Accounts)}, formatEach(service+":%s", r.Actions), resource})
	if err != nil {
		return err
	}
	return to.editStatements(initial, func(statements []statement) ([]statement, error) {
		if slices.ContainsFunc(statements, r.labels) {
			return nil, InvalidParameter.Errorf("The label %s is in use.", r.Label)
		}
		return append(statements, statement{text: text}), nil
	})
}

// Remove takes the labelled statement out of the policy, which is initial if none is stored.
func (r *Permission) Remove(from Extras, initial string) error {
	if r.Label == "" {
		return Missing("Label")
	}
	return from.editStatements(initial, func(statements []statement) ([]statement, error) {
		if !slices.ContainsFunc(statements, r.labels) {
			return nil, InvalidParameter.Errorf("The policy has no label %.100q.", r.Label)
		}
		return slices.DeleteFunc(statements, r.labels), nil
	})
}
