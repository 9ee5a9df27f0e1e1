package amazon

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"

	"github.com/goccy/go-json/jsontext"
	json "github.com/goccy/go-json/v2"
)

// tierq stores a policy only so that it can be read back, and never enforces it. Ignoring an Allow statement is safe,
// but ignoring a Deny statement is not, so a policy that has one is refused.

// Policy is the name of the attribute that holds an access policy.
const Policy = "Policy"

type policyDocument struct {
	Version   string         `json:",omitzero"`
	ID        string         `json:"Id,omitzero"`
	Statement jsontext.Value `json:",omitzero"` // one statement, or a list of them
}

type statement struct {
	Sid, Effect string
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
		if err := json.Unmarshal(text, &s); err != nil || s.Effect != "Allow" {
			return document, nil, BadValue(Policy, "tierq does not enforce policies, so each statement's Effect must be Allow; "+
				"limit access with a key's scopes and prefix")
		}
		s.text = text
		statements = append(statements, s)
	}
	return document, statements, nil
}

// SetPolicy checks and stores an access policy.
func (e Extras) SetPolicy(value string) error {
	if _, _, err := parsePolicy(value); err != nil {
		return err
	}
	return e.SetJSON(Policy, value)
}

// editStatements replaces the statements of the policy, which is initial if none is stored. A policy without any is removed.
func (e Extras) editStatements(initial string, edit func([]statement) ([]statement, error)) error {
	document, statements, err := parsePolicy(cmp.Or(e.Get(Policy), initial))
	if err != nil {
		return err
	}
	if statements, err = edit(statements); err != nil || len(statements) == 0 {
		e.Set(Policy, "")
		return err
	}
	texts := make([]jsontext.Value, len(statements))
	for i, s := range statements {
		texts[i] = s.text
	}
	if document.Statement, err = AppendJSON(nil, &texts); err != nil {
		return err
	}
	text, err := AppendJSON(nil, &document)
	if err != nil {
		return err
	}
	if len(text) > MaxSettingBytes {
		return OverLimit.Errorf("A policy has at most %d bytes.", MaxSettingBytes)
	}
	return e.SetJSON(Policy, string(text))
}

// Permission is the input of AddPermission and RemovePermission.
type Permission struct {
	Label    string
	Accounts []string `json:"AWSAccountIds"`
	Actions  []string
}

var (
	accountPattern = regexp.MustCompile(`^[0-9]{12}$`)
	actionPattern  = regexp.MustCompile(`^(\*|[A-Za-z]{1,40})$`)
)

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
	case slices.ContainsFunc(r.Accounts, func(s string) bool { return !accountPattern.MatchString(s) }):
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
