package cold

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/tierq/tierq/message"
)

const (
	archivesFolder = "archives"
	asideFolder    = "set-aside"
	segmentSuffix  = ".jsonl.gz"
	sidecarSuffix  = ".idx"
	ageSuffix      = ".age"
	// maxFolderName is the longest name that common file systems take.
	maxFolderName = 255
)

// NewName returns a name, never used before, for a segment of the sequence numbers first through last. The names of one queue and
// day sort in that order. The name decides whether the segment is encrypted.
func NewName(q message.QueueRef, day message.Time, first, last message.Seq, encrypted bool) string {
	suffix := segmentSuffix
	if encrypted {
		suffix += ageSuffix
	}
	var nonce [8]byte
	rand.Read(nonce[:])
	return fmt.Sprintf("%s/%s/%s/%s/%s-%020d-%020d-%x%s", archivesFolder, day.UTC().Format("2006/01/02"),
		folderName(q.Tenant), folderName(q.Name), q.ID, first, last, nonce, suffix)
}

// folderName escapes any name into one path element that no other name shares. Capitals are escaped too, for the file systems that
// ignore letter case.
func folderName(name string) string {
	if name == "" {
		return "%"
	}
	var b []byte
	for i, c := range []byte(name) {
		innerDot := c == '.' && i > 0 && i < len(name)-1
		if innerDot || c >= 'a' && c <= 'z' || c >= '0' && c <= '9' || c == '-' || c == '_' {
			b = append(b, c)
		} else {
			b = fmt.Appendf(b, "%%%02X", c)
		}
	}
	if len(b) > maxFolderName {
		b = fmt.Appendf(b[:maxFolderName/2], "~%x", sha256.Sum256([]byte(name)))
	}
	return string(b)
}

func isSegmentName(name string) bool {
	return strings.HasSuffix(name, segmentSuffix) || IsEncrypted(name)
}

// IsEncrypted reports whether a name is that of an encrypted segment.
func IsEncrypted(name string) bool { return strings.HasSuffix(name, segmentSuffix+ageSuffix) }

// SidecarOf is the name of a segment's sidecar.
func SidecarOf(segment string) string {
	if base, ok := strings.CutSuffix(segment, segmentSuffix+ageSuffix); ok {
		return base + ageSuffix + sidecarSuffix
	}
	return strings.TrimSuffix(segment, segmentSuffix) + sidecarSuffix
}

// segmentNameOf returns the name of a sidecar's segment. For any other object it returns the object's own name.
func segmentNameOf(object string) string {
	if base, ok := strings.CutSuffix(object, ageSuffix+sidecarSuffix); ok {
		return base + segmentSuffix + ageSuffix
	}
	if base, ok := strings.CutSuffix(object, sidecarSuffix); ok {
		return base + segmentSuffix
	}
	return object
}

// Files returns the names of a segment's two objects: the segment itself, and its sidecar.
func Files(name string) [2]string { return [2]string{name, SidecarOf(name)} }
