package sigv4_test

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	signer "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/api/sigv4"
)

const secret = "a/secret+of=mine"

var (
	noon = time.Date(2030, time.January, 1, 12, 0, 0, 0, time.UTC)
	key  = aws.Credentials{AccessKeyID: "KEY", SecretAccessKey: secret}
)

func hashOf(body string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(body))) }

// signed is the text of a request that the SDK has signed. Nothing is sent anywhere.
func signed(t testing.TB, target, body, payload, service string) string {
	t.Helper()
	r, err := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://localhost:9324"+target, strings.NewReader(body))
	require.NoError(t, err)
	r.Header.Set("X-Amz-Target", "AmazonSQS.SendMessage")
	r.Header["X-Note"] = []string{"two   spaces", "again"}
	require.NoError(t, signer.NewSigner().SignHTTP(t.Context(), key, r, payload, service, "eu-west-3", noon))
	var text bytes.Buffer
	require.NoError(t, r.Write(&text))
	return text.String()
}

func presigned(t testing.TB, target string) string {
	t.Helper()
	r, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://localhost:9324"+target, nil)
	require.NoError(t, err)
	link, _, err := signer.NewSigner().PresignHTTP(t.Context(), key, r, hashOf(""), "sqs", "us-east-1", noon)
	require.NoError(t, err)
	return "GET " + strings.TrimPrefix(link, "http://localhost:9324") + " HTTP/1.1\r\nHost: localhost:9324\r\n\r\n"
}

func verify(text, secret string, now time.Time) error {
	r, err := http.ReadRequest(bufio.NewReader(strings.NewReader(text)))
	if err != nil {
		return err
	}
	s, err := sigv4.Parse(r)
	if err != nil {
		return err
	}
	_, body, _ := strings.Cut(text, "\r\n\r\n")
	return s.Verify(r, []byte(body), secret, now)
}

func TestARememberedKeyServesOnlyItsOwnSecretAndScope(t *testing.T) {
	text := signed(t, "/", "{}", hashOf("{}"), "sqs")
	for range 2 {
		require.NoError(t, verify(text, secret, noon))
		require.ErrorContains(t, verify(text, "another", noon), "does not match")
		require.ErrorContains(t, verify(strings.Replace(text, "{}", "[]", 1), secret, noon), "does not match")
		require.NoError(t, verify(presigned(t, "/?X-Amz-Expires=60"), secret, noon), "another region")
	}
}

func TestWhatTheSDKSignsPasses(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	word := func() string {
		letters := []rune("aZ09-_.~ +%&=/*:é世")
		text := "x"
		for range random.IntN(8) {
			text += string(letters[random.IntN(len(letters))])
		}
		return text
	}
	for range 300 {
		query := url.Values{"MessageBody": {word()}, "Entry.1": {word()}, "Entry.10": {""}, "Entry": {word()}, "X-Amz-Expires": {"60"}}
		target, body := "/1/"+url.PathEscape(word())+"?"+query.Encode(), word()
		require.NoError(t, verify(signed(t, target, body, hashOf(body), "sqs"), secret, noon), target)
		require.NoError(t, verify(presigned(t, target), secret, noon), target)
	}
	require.NoError(t, verify(signed(t, "", "", "UNSIGNED-PAYLOAD", "sqs"), secret, noon))
}

func TestAChangedRequestFails(t *testing.T) {
	header, link := signed(t, "/1/q?a=b", "hello", hashOf("hello"), "sqs"), presigned(t, "/?Action=SendMessage&X-Amz-Expires=3600")
	for _, c := range []struct{ text, from, to, want string }{
		{header, "hello", "jello", "does not match"},
		{header, "POST", "PUT", "does not match"},
		{header, "/1/q", "/1/r", "does not match"},
		{header, "a=b", "a=b&c=d", "does not match"},
		{header, "SendMessage", "PurgeQueue", "does not match"},
		{header, "localhost:9324", "localhost:80", `saw the host "localhost:80" at 20300101T120000Z`},
		{header, "KEY/20300101", "KEY/20300102", "date in the signature"},
		{header, "host;", "", "must include host"},
		{header, "host;", "host;Host;", "each once"},
		{header, "Signature=", "Signature=z", "hexadecimal"},
		{header, "/aws4_request", "", "Credential must be"},
		{header, "X-Amz-Date", "X-Amz-Data", "X-Amz-Date must be"},
		{header, "a=b", "X-Amz-Signature=b", "both"},
		{header, "Authorization", "Other", sigv4.ErrUnsigned.Error()},
		{link, "SendMessage", "PurgeQueue", "does not match"},
		{link, "=3600", "=3601", "does not match"},
		{link, "=3600", "=604801", "X-Amz-Expires must be"},
		{link, "\r\n\r\n", "\r\n\r\nAction=PurgeQueue", "does not match"},
		{link, "\r\n\r\n", "\r\nX-Amz-Target: AmazonSQS.PurgeQueue\r\n\r\n", "must include x-amz-target"},
	} {
		require.ErrorContains(t, verify(strings.Replace(c.text, c.from, c.to, 1), secret, noon), c.want, c.to)
	}
	require.ErrorContains(t, verify(header, "another", noon), "does not match")
	require.ErrorContains(t, verify(signed(t, "/", "x", "UNSIGNED-PAYLOAD", "sqs"), secret, noon), "does not match")
	require.ErrorContains(t, verify(signed(t, "/", "", hashOf(""), "s3"), secret, noon), `service "s3"`)

	require.NoError(t, verify(header, secret, noon.Add(15*time.Minute)))
	require.NoError(t, verify(link, secret, noon.Add(time.Hour)))
	require.ErrorContains(t, verify(header, secret, noon.Add(16*time.Minute)), "expired")
	require.ErrorContains(t, verify(link, secret, noon.Add(time.Hour+time.Second)), "expired")
	require.ErrorContains(t, verify(header, secret, noon.Add(-16*time.Minute)), "not yet current")
}

func FuzzParse(f *testing.F) {
	f.Add(signed(f, "/1/q?a=b", "hello", hashOf("hello"), "sqs"))
	f.Add(presigned(f, "/?Action=ListQueues&X-Amz-Expires=60"))
	f.Fuzz(func(t *testing.T, text string) {
		require.Error(t, verify(text, "a secret that signed nothing", noon))
	})
}
