package api_test

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tierq/tierq/api"
)

func TestConsoleFilesAndRedirects(t *testing.T) {
	s := start(t, api.Config{})
	get := func(path, header, value string) *httptest.ResponseRecorder {
		w := httptest.NewRecorder()
		s.Config.Handler.ServeHTTP(w, s.request("GET "+path, "", header+": "+value))
		return w
	}

	page := get("/ui/", "Accept", "text/html")
	require.Equal(t, http.StatusOK, page.Code)
	policy := page.Header().Get("Content-Security-Policy")
	require.Contains(t, policy, "default-src 'none'")
	require.Contains(t, policy, "frame-ancestors 'none'")
	require.NotContains(t, policy, "unsafe")
	require.Equal(t, http.StatusNotModified, get("/ui/", "If-None-Match", page.Header().Get("ETag")).Code)
	require.Equal(t, http.StatusOK, get("/ui/js/main.js", "If-None-Match", page.Header().Get("ETag")).Code)
	for _, path := range []string{"/ui/js", "/ui/js/", "/ui/missing.js", "/ui/js/../index.html"} {
		require.Equal(t, http.StatusNotFound, get(path, "Accept", "*/*").Code, path)
	}

	require.Equal(t, "ui/", get("/ui", "Accept", "*/*").Header().Get("Location"))
	require.Equal(t, "ui/", get("/", "Accept", "text/html,*/*").Header().Get("Location"))
	require.Empty(t, get("/", "Accept", "*/*").Header().Get("Location"))
	require.Contains(t, get("/?Action=ListQueues&Version=2012-11-05", "Accept", "text/html").Body.String(), "<ListQueuesResponse")
}
