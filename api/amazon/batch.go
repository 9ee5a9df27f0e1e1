package amazon

import "errors"

// MaxEntries is the most entries that a batch may have.
const MaxEntries = 10

// EntryID names an entry of a batch, in the request and in the result.
type EntryID struct {
	ID string `json:"Id" xml:"Id"`
}

func (e EntryID) id() string { return e.ID }

// CheckEntries checks the number of entries and their ids. An error here fails the whole batch.
func CheckEntries[E interface{ id() string }](entries []E) error {
	switch {
	case len(entries) == 0:
		return EmptyBatch.Errorf("The batch has no entries.")
	case len(entries) > MaxEntries:
		return TooManyEntries.Errorf("A batch has at most %d entries, not %d.", MaxEntries, len(entries))
	}
	for i := range entries {
		id := entries[i].id()
		if !IsName(id) {
			return InvalidEntryID.Errorf("An entry's Id must be 1 to %d letters, digits, hyphens and underscores.", MaxNameLength)
		}
		for j := range i {
			if entries[j].id() == id {
				return IDsNotDistinct.Errorf("Id %s is repeated.", id)
			}
		}
	}
	return nil
}

// FailedEntry is the result of an entry that failed alone.
type FailedEntry struct {
	EntryID
	SenderFault   bool
	Code, Message string
}

// FailEntry returns the result of an entry that failed with err.
func (c *Call) FailEntry(id EntryID, err error) FailedEntry {
	f, ok := errors.AsType[*apiError](err)
	if !ok {
		f = &apiError{InternalFailure, "The entry failed."}
	}
	kind := c.service.spell(f.Kind)
	return FailedEntry{id, kind.party() == "Sender", kind.Code, f.message}
}
